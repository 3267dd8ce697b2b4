package dev.nivis.bench;

import dev.nivis.Nivis;
import dev.nivis.Snowflake;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntToLongFunction;

/**
 * Times a Snowflake call on a borrowed window beside Hutool's, in rounds that take turns. The
 * server is the one in NIVIS_SERVERS.
 */
public final class Borrowing {
  private static final int ROUNDS = 15;

  /** Keeps the compiler from dropping the calls. */
  static volatile long sink;

  private Borrowing() {}

  public static void main(String[] arguments) {
    try (Nivis nivis = Nivis.connect(System.getenv("NIVIS_SERVERS"))) {
      Snowflake ours = nivis.snowflake("snowflake");
      cn.hutool.core.lang.Snowflake theirs = new cn.hutool.core.lang.Snowflake(1, 1);
      // Each has a loop of its own, so that its calls are inlined.
      IntToLongFunction borrowed =
          count -> {
            long all = 0;
            for (int call = 0; call < count; call++) {
              all ^= ours.nextId();
            }
            return all;
          };
      IntToLongFunction hutool =
          count -> {
            long all = 0;
            for (int call = 0; call < count; call++) {
              all ^= theirs.nextId();
            }
            return all;
          };

      compare("bursts of 1,000", borrowed, hutool, 1000, 100, ROUNDS);
      // Both stop at 4,096 IDs a millisecond. nivis may first run a second ahead of the clock,
      // which speeds up four stretches of the nine at most, and so not the median.
      compare("sustained", borrowed, hutool, 1_400_000, 9, 3);
    }
  }

  private static void compare(
      String load, IntToLongFunction a, IntToLongFunction b, int size, int bursts, int rounds) {
    double[][] nanos = new double[2][rounds];
    // The first round only warms up.
    for (int round = -1; round < rounds; round++) {
      nanos[0][Math.max(0, round)] = nanosPerCall(a, size, bursts);
      nanos[1][Math.max(0, round)] = nanosPerCall(b, size, bursts);
    }
    double ours = median(nanos[0]);
    double theirs = median(nanos[1]);
    System.out.printf(
        "%-16s nivis %6.1f ns   Hutool %6.1f ns   ratio %.2f%n", load, ours, theirs, ours / theirs);
  }

  private static double nanosPerCall(IntToLongFunction take, int size, int bursts) {
    double[] nanos = new double[bursts];
    for (int burst = 0; burst < bursts; burst++) {
      LockSupport.parkNanos(1_000_000);
      long began = System.nanoTime();
      sink = take.applyAsLong(size);
      nanos[burst] = (double) (System.nanoTime() - began) / size;
    }
    return median(nanos);
  }

  private static double median(double[] values) {
    Arrays.sort(values);
    return values[values.length / 2];
  }
}
