package dev.nivis;

import java.util.concurrent.atomic.AtomicLongFieldUpdater;

/**
 * The hot path: hands out a <i>run</i> of evenly spaced values, with one atomic add each.
 *
 * <p>Callers draw tickets from a counter that only rises. A run owns the tickets from {@code floor}
 * up to {@code limit}, and {@code base} says which value each stands for.
 *
 * <ol>
 *   <li>Runs never share a ticket: each floor is at or above the limit before it.
 *   <li>A run is written floor, base, limit, and read in the opposite order. A reader that sees any
 *       part of a newer run also sees its floor, which by (1) is above every ticket that the older
 *       limit admits. So a ticket is only ever judged by, and combined with, one whole run.
 *   <li>Refused callers use up tickets, never values. Tickets are compared by their difference, so
 *       they may wrap round.
 *   <li>One thread at a time opens and closes, under its owner's lock.
 * </ol>
 */
final class Dispenser {
  /** What {@link #draw} returns when no run is open. Values are never negative. */
  static final long NONE = -1;

  /** The longest run. */
  static final long MAX_RUN = 1 << 20;

  private static final AtomicLongFieldUpdater<Dispenser> TICKETS =
      AtomicLongFieldUpdater.newUpdater(Dispenser.class, "tickets");
  private static final AtomicLongFieldUpdater<Dispenser> FLOOR =
      AtomicLongFieldUpdater.newUpdater(Dispenser.class, "floor");
  private static final AtomicLongFieldUpdater<Dispenser> BASE =
      AtomicLongFieldUpdater.newUpdater(Dispenser.class, "base");
  private static final AtomicLongFieldUpdater<Dispenser> LIMIT =
      AtomicLongFieldUpdater.newUpdater(Dispenser.class, "limit");

  private final long spacing;
  private volatile long floor;
  private volatile long base;
  private volatile long limit;

  // The unused fields keep the contended counter off the cache lines that callers only read.
  long before1, before2, before3, before4, before5, before6, before7;
  private volatile long tickets;
  long after1, after2, after3, after4, after5, after6, after7;

  /** A dispenser with no open run, whose values will lie {@code spacing} apart. */
  Dispenser(long spacing) {
    this.spacing = spacing;
  }

  /** Takes one value, or {@link #NONE}. */
  long draw() {
    long ticket = TICKETS.getAndIncrement(this);
    long end = limit;
    long value = base + ticket * spacing;
    return ticket - end < 0 && ticket - floor >= 0 ? value : NONE;
  }

  /** Ends the run, and returns how many values at its end nobody has drawn or ever will. */
  long close() {
    long left = limit - tickets;
    return left <= 0 ? 0 : Math.max(0, limit - TICKETS.getAndAdd(this, left));
  }

  /** Starts a run of {@code count} values. The previous one must be closed. */
  void open(long first, long count) {
    long ticket = tickets;
    FLOOR.lazySet(this, ticket);
    BASE.lazySet(this, first - ticket * spacing);
    LIMIT.lazySet(this, ticket + count);
  }
}
