package dev.nivis.bench;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import org.openjdk.jmh.profile.GCProfiler;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.ChainedOptionsBuilder;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/**
 * Runs {@link Speed} under JMH. The generators take turns, each in a new JVM, and each ratio is
 * taken within one round. It prints the median of the rounds, and their lowest and highest.
 */
public final class Race {
  private static final List<String> SNOWFLAKES = List.of("nivis", "Hutool", "CosId");
  private static final List<String> SEGMENTS =
      List.of("nivis-segment", "CosId-chain", "CosId-chain-1M");

  /** Each thread takes {@code size} IDs at a time, or runs without a pause if that is 0. */
  private record Work(String name, List<String> generators, int threads, int size, int everyMs) {}

  // Two threads share the 2,000, so that no generator fills a millisecond and has to wait.
  private static final List<Work> WORK =
      List.of(
          new Work("bursts of 2,000", SNOWFLAKES, 1, 2000, 1),
          new Work("bursts of 2,000", SNOWFLAKES, 2, 1000, 1),
          new Work("bursts of 20", SNOWFLAKES, 1, 20, 20),
          new Work("bursts of 20", SNOWFLAKES, 2, 20, 20),
          new Work("segments", SEGMENTS, 1, 0, 0),
          new Work("segments", SEGMENTS, 2, 0, 0));

  private Race() {}

  public static void main(String[] arguments) throws RunnerException {
    int rounds = Integer.parseInt(arguments[0]);
    System.out.println(
        "| Work | Threads | Generator | ns per ID | Time over nivis's | Bytes per ID |");
    for (Work work : WORK) {
      if (!work.name().contains(arguments[1])) {
        continue;
      }
      int count = work.generators().size();
      double[][] nanos = new double[count][rounds];
      double[][] bytes = new double[count][rounds];
      for (int round = 0; round < rounds; round++) {
        for (int turn = 0; turn < count; turn++) {
          int at = (round + turn) % count;
          RunResult result = run(work, work.generators().get(at));
          nanos[at][round] = result.getPrimaryResult().getStatistics().getPercentile(50);
          bytes[at][round] = result.getSecondaryResults().get("gc.alloc.rate.norm").getScore();
        }
      }
      for (int at = 0; at < count; at++) {
        double[] own = nanos[at];
        double[] ratios =
            IntStream.range(0, rounds).mapToDouble(r -> own[r] / nanos[0][r]).toArray();
        System.out.printf(
            "| %s | %d | %s | %s | %s | %s |%n",
            work.name(),
            work.threads(),
            work.generators().get(at),
            spread(own),
            spread(ratios),
            spread(bytes[at]));
      }
    }
  }

  private static RunResult run(Work work, String generator) throws RunnerException {
    ChainedOptionsBuilder options =
        new OptionsBuilder()
            .include(work.size() == 0 ? "Speed.steady" : "Speed.burst")
            .param("generator", generator)
            .param("size", String.valueOf(work.size()))
            .param("everyMs", String.valueOf(work.everyMs()))
            .operationsPerInvocation(Math.max(1, work.size()))
            .threads(work.threads())
            .forks(1)
            // A short run then reaches the code that a long-lived process would have.
            .jvmArgsAppend("-XX:CompileThresholdScaling=0.05")
            .warmupIterations(2)
            .warmupTime(TimeValue.milliseconds(600))
            .measurementIterations(1)
            .measurementTime(TimeValue.seconds(1))
            .addProfiler(GCProfiler.class)
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT);
    return new Runner(options.build()).runSingle();
  }

  private static String spread(double[] values) {
    double[] sorted = Arrays.stream(values).sorted().toArray();
    double median = (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
    return String.format(
        Locale.ROOT, "%.2f (%.2f-%.2f)", median, sorted[0], sorted[sorted.length - 1]);
  }
}
