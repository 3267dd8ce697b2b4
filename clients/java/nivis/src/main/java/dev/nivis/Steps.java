package dev.nivis;

/** Chooses the <i>step</i>, which is the size of the next range. It follows the demand. */
final class Steps {
  /** How long a range should last, and so how long callers are served while the store is down. */
  private static final long LIFETIME_MS = 15 * 60 * 1000;

  /** A range used up faster than this is a burst, which doubling would be slow to catch up with. */
  private static final long BURST_MS = 1000;

  /** The rate of issue is measured over intervals of at least this length. */
  static final long INTERVAL_MS = 2000;

  /** The values and the milliseconds of the current interval, and of the three before it. */
  private final long[] values = new long[4];

  private final long[] lengthsMs = new long[4];
  private long intervalBegan = Long.MIN_VALUE;

  /** Values a millisecond: the lowest of the latest intervals, so that one burst does not count. */
  private double steadyRate;

  private long least;
  private long most;
  private long size;
  private long grants;
  private long grantedAt;

  void handedOut(long count) {
    values[0] += count;
  }

  /** Notes a call, before its values are counted. Says whether it begins an interval. */
  boolean called(long now) {
    if (intervalBegan != Long.MIN_VALUE) {
      if (now - intervalBegan < INTERVAL_MS) {
        return false;
      }
      lengthsMs[0] = now - intervalBegan;
      System.arraycopy(values, 0, values, 1, 3);
      System.arraycopy(lengthsMs, 0, lengthsMs, 1, 3);
      int counted = lengthsMs[1] + lengthsMs[2] >= 3 * INTERVAL_MS ? 2 : 3;
      steadyRate = Double.MAX_VALUE;
      for (int at = 1; at <= counted; at++) {
        steadyRate = Math.min(steadyRate, (double) values[at] / Math.max(1, lengthsMs[at]));
      }
    }
    values[0] = 0;
    intervalBegan = now;
    return true;
  }

  /** Whether so few values are held that they would not last through an outage. */
  boolean isShort(long held) {
    return least < most && held < Math.min((double) most, 0.8 * LIFETIME_MS * steadyRate);
  }

  /** The step for a range asked for now, while callers wait for {@code waiting} values. */
  long next(long least, long most, long waiting, long now) {
    this.least = least;
    this.most = most;
    size = Math.max(least, Math.min(most, size));
    long lastedMs = now - grantedAt;
    long next;
    if (grants > 0 && lastedMs < BURST_MS && waiting > 0) {
      next = Math.max(4 * size, waiting);
    } else if (grants < 2) {
      // Only a tenth of the first range was used before this, which says little of the rate.
      next = size;
    } else if (lastedMs < LIFETIME_MS) {
      next = (lastedMs < BURST_MS ? 4 : 2) * size;
    } else {
      next = size / (lastedMs / LIFETIME_MS);
    }
    return Math.max(least, Math.min(most, Math.max(next, (long) (LIFETIME_MS * steadyRate))));
  }

  /** Adopts a step only once its range is granted, so that failed attempts do not make it grow. */
  void granted(long step, long now) {
    size = step;
    grants++;
    grantedAt = now;
  }
}
