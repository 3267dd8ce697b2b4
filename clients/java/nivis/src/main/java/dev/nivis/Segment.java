package dev.nivis;

import static dev.nivis.NivisException.Code.INVALID_INPUT;

/**
 * Issues small, dense integers from a counter in the store. Share one instance between threads.
 *
 * <p>In trend order, the default, IDs come from ranges in memory and rise within the process. In
 * strict order every call waits for a write to the store, which it shares with the callers that
 * wait with it, and IDs rise across all processes. Either way there may be gaps.
 *
 * <p>A call fails with the store's error or {@code TIMEOUT} once the ranges in memory are used up,
 * and with {@code CONFLICT} if the counter was set back.
 */
public final class Segment {
  private final RangeDriver driver;

  Segment(RangeDriver driver) {
    this.driver = driver;
  }

  /** Returns the next ID. */
  public long nextId() {
    return driver.next();
  }

  /** Returns {@code count} rising IDs, which may have gaps between them. */
  public long[] nextIds(int count) {
    return driver.next(Nivis.checkCount(count));
  }

  /**
   * Returns {@code count} consecutive IDs. What is left of a range too short for them is dropped.
   *
   * @throws NivisException {@code INVALID_INPUT} for a count above 1 if the counter has an {@code
   *     increment} or is in a region, since it then has no consecutive IDs
   */
  public IdRange block(long count) {
    if (count < 1) {
      throw INVALID_INPUT.error("a block of %d IDs is empty; ask for 1 or more", count);
    }
    long first = driver.block(count);
    return new IdRange(first, first + count - 1);
  }

  /** Returns whether it can issue, and what it holds. */
  public Status status() {
    return driver.status();
  }
}
