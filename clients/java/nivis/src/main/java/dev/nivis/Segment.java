package dev.nivis;

import static dev.nivis.NivisException.Code.INVALID_INPUT;

/**
 * Issues small, dense integers from a counter in the store. Share one instance between threads.
 *
 * <p>In trend order, the default, IDs come from ranges in memory and rise within the process. In
 * strict order every call waits for a write to the store, which it shares with the callers that
 * wait with it, and IDs rise across all processes. Either way there may be gaps. Ranges that are
 * borrowed can fall when they come from another server.
 *
 * <p>A call fails with the store's error or {@code TIMEOUT} once the ranges in memory are used up,
 * and with {@code CONFLICT} if the counter was set back.
 */
public final class Segment {
  // Exactly one is set. A server lends nothing of a strict counter, so its IDs are fetched.
  private final RangeDriver driver;
  private final Text fetched;

  Segment(RangeDriver driver) {
    this.driver = driver;
    fetched = null;
  }

  Segment(Text fetched) {
    this.fetched = fetched;
    driver = null;
  }

  /** Returns the next ID. */
  public long nextId() {
    return driver != null ? driver.next() : nextIds(1)[0];
  }

  /** Returns {@code count} rising IDs, which may have gaps between them. */
  public long[] nextIds(int count) {
    return driver != null
        ? driver.next(Nivis.checkCount(count))
        : fetched.fetch("", count, Long::parseLong).stream().mapToLong(id -> id).toArray();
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
    long first = driver != null ? driver.block(count) : fetchBlock(count);
    return new IdRange(first, first + count - 1);
  }

  private long fetchBlock(long count) {
    long[] ids = nextIds((int) Math.min(count, Integer.MAX_VALUE));
    if (ids[ids.length - 1] - ids[0] != count - 1) {
      throw INVALID_INPUT.error("the server has no %d consecutive IDs; use nextIds", count);
    }
    return ids[0];
  }

  /** Returns whether it can issue, and what it holds. */
  public Status status() {
    return driver != null ? driver.status() : fetched.status();
  }
}
