package dev.nivis;

import java.time.Instant;
import java.util.function.UnaryOperator;

/**
 * Issues 64-bit IDs made of a time, a worker id and a sequence. They are unique on the store, never
 * negative, and rise across all threads of this process. Share one instance between threads.
 *
 * <p>A borrower that has no worker id hands out the servers' own IDs. Those can fall when it goes
 * from one server to another.
 *
 * <p>A call touches no store and allocates nothing. It waits only when IDs have run {@code
 * max_lead} ahead of the clock or the grant is used up, and then for no longer than the timeout.
 */
public final class Snowflake {
  private final WindowDriver driver;
  private final Layout layout;
  private final UnaryOperator<long[]> strangers;

  Snowflake(WindowDriver driver, Layout layout, UnaryOperator<long[]> strangers) {
    this.strangers = strangers;
    this.driver = driver;
    this.layout = layout;
  }

  /**
   * Returns the next ID.
   *
   * @throws NivisException if the store has been out of reach for longer than {@code max_lag}, the
   *     time field has run out, or the {@link Nivis} is closed
   */
  public long nextId() {
    return driver.next();
  }

  /** Returns {@code count} rising IDs. It fails as {@link #nextId()} does. */
  public long[] nextIds(int count) {
    long[] ids = new long[Nivis.checkCount(count)];
    long spacing = Long.lowestOneBit(layout.sequenceMask);
    for (int at = 0; at < count; ) {
      WindowDriver.Span span = driver.take(count - at);
      long stamp = layout.timeBits(span.tick) | Layout.spread(span.worker, layout.workerMask);
      for (int offset = 0; offset < span.count; offset++) {
        ids[at++] = stamp | (span.sequence + offset) * spacing;
      }
    }
    return ids;
  }

  /** Takes an ID apart, as {@link Layout#decode} does. */
  public Decoded decode(long id) {
    return layout.decode(id);
  }

  /** Returns the IDs that can hold a time between two instants, as {@link Layout#bounds} does. */
  public IdRange bounds(Instant from, Instant to) {
    return layout.bounds(from, to);
  }

  /**
   * Returns those of {@code ids} that some other generator made, and that this one could repeat:
   * the store never granted them, their worker id is one that it may claim, and they are above its
   * {@code above}. Give it the newest keys of a table to find a writer that does not use the store.
   * It blocks on the store.
   */
  public long[] strangers(long[] ids) {
    return strangers.apply(ids.clone());
  }

  /** Returns the layout of its IDs. */
  public Layout layout() {
    return layout;
  }

  /** Returns whether it can issue, and what it holds. */
  public Status status() {
    return driver.status();
  }
}
