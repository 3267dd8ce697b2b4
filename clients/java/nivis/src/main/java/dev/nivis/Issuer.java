package dev.nivis;

import java.util.SplittableRandom;

/**
 * Hands out the ticks and sequence numbers that lie inside a grant. Its owner's lock guards it.
 *
 * <ol>
 *   <li>Everything handed out lies inside the grant, whatever the clock says.
 *   <li>Ticks and sequences only rise, and a tick has one worker id, so IDs rise in any layout. The
 *       exception is a {@link Batch}, whose IDs are handed out as they came.
 * </ol>
 *
 * <p>The tick follows the clock, with two exceptions. A burst that fills a tick goes on in the
 * next, and so <i>leads</i> the clock, by at most {@code max_lead}. When a grant nears its end and
 * is not renewed, the issuer <i>coasts</i>: the tick stands still and only the sequence moves, so
 * IDs <i>lag</i> the clock, by at most {@code max_lag}.
 */
final class Issuer {
  /** The answer of {@link #take} when it has handed out a span. */
  static final long TAKEN = 0;

  /** The answer of {@link #take} when only a new grant can help. */
  static final long NO_GRANT = -1;

  /** How long callers wait for an overdue renewal, as after a suspend, before they coast. */
  private static final long RENEWAL_GRACE_MS = 250;

  private static final long NEVER = Long.MIN_VALUE;

  private final WindowRules rules;
  private final Clocks clocks;
  private final SplittableRandom random;

  /** How much of the end of a grant is kept for coasting. */
  private long coastMs;

  /** A server's own IDs. It is empty while there is a grant. */
  final Batch batch = new Batch();

  /** Whether the latest span was cut from the batch with so few left that more are wanted. */
  boolean wantsBatch;

  /** Null while no worker id is held. */
  Grant grant;

  /** The latest span: {@code count} sequence numbers of one worker id in one tick. */
  long tick = NEVER;

  long worker;
  long sequence;
  long count;

  /** No later ID is below this tick. */
  private long floor;

  /** A clock that never steps back. It stands in while the wall clock is behind it. */
  private long logical = NEVER;

  private long logicalAt = NEVER;
  private long overdueSince = NEVER;

  Issuer(WindowRules rules, Clocks clocks, SplittableRandom random) {
    this.rules = rules;
    this.clocks = clocks;
    this.random = random;
    coastMs = rules.maxLagMs == 0 ? rules.tickMs : rules.sixthMs();
    floor = rules.firstTick;
  }

  /** Replaces the grant. Null stops issuing. */
  void accept(Grant next, long now) {
    overdueSince = NEVER;
    wantsBatch = false;
    if (next != null && next.batch != null) {
      grant = null;
      batch.add(next.batch);
      return;
    }
    grant = next;
    batch.clear();
    if (next != null && next.terms != null) {
      coastMs = next.terms.coastMs;
      rules.windowMs = 6 * Math.max(rules.tickMs, next.terms.renewMs);
      rules.maxLeadMs = next.terms.maxLeadMs;
      rules.maxLagMs = next.terms.maxLagMs;
      rules.startsAtRandom = next.terms.startsAtRandom;
    }
    if (next != null) {
      floor = Math.max(floor, next.start);
      if (next.start > now + rules.reachMs() && next.start > logical) {
        logical = next.start;
        logicalAt = clocks.mono();
      }
    }
  }

  /** The latest tick that was used, or must be used next. */
  long position() {
    return Math.max(floor, tick);
  }

  /** The first tick above every ID so far. */
  long firstUnused() {
    return Math.max(floor, tick + rules.tickMs);
  }

  /** The tick of the next ID, which may lie past the horizon. There must be a grant. */
  long nextTick(long now) {
    long target = Math.max(floor, Math.min(rules.tickOf(now), grant.horizon - coastMs));
    if (target > tick) {
      return target;
    }
    return worker == grant.worker && !isFull() ? tick : tick + rules.tickMs;
  }

  /** Whether the grant has an ID left that is not too far behind the clock. */
  boolean isReady(long now) {
    return grant != null && allows(nextTick(now), rules.tickOf(now));
  }

  private boolean allows(long next, long clock) {
    return next < grant.horizon && clock - next <= rules.maxLagMs;
  }

  private boolean isFull() {
    return sequence + count == rules.sequences;
  }

  /**
   * Makes the next span, of between one and {@code wanted} IDs. A refusal uses none up.
   *
   * @param isRenewing whether a renewal can be expected soon
   * @return {@link #TAKEN}, {@link #NO_GRANT}, or the milliseconds to wait before asking again
   */
  long take(long now, long wanted, boolean isRenewing) {
    if (batch.left() > 0) {
      return takeFromBatch(wanted);
    }
    long clock = rules.tickOf(now);
    long next = grant == null ? clock : nextTick(now);
    if (Math.max(next, clock) >= rules.end) {
      throw rules.ranOut();
    } else if (grant == null || !allows(next, clock)) {
      return NO_GRANT;
    }
    long waitMs =
        Math.max(next - pace(now) - rules.maxLeadMs, next < clock && isRenewing ? grace() : 0);
    if (waitMs > 0) {
      return waitMs;
    }
    if (next == tick) {
      sequence += count;
    } else if (rules.startsAtRandom && !(next == tick + rules.tickMs && isFull())) {
      // At low rates the low bits would otherwise be constant, and one shard would get every row.
      sequence = random.nextLong(rules.sequences);
    } else {
      sequence = 0;
    }
    tick = next;
    worker = grant.worker;
    count = Math.min(wanted, rules.sequences - sequence);
    return TAKEN;
  }

  private long takeFromBatch(long wanted) {
    Batch.Piece piece = batch.first(clocks.mono());
    if (piece == null) {
      return NO_GRANT;
    }
    // Another server's batch may lie below this one, and a later window must be above both.
    floor = Math.max(firstUnused(), piece.tick + rules.tickMs);
    wantsBatch = batch.isLow();
    tick = piece.tick;
    worker = piece.worker;
    sequence = piece.sequence();
    count = batch.take(wanted);
    return TAKEN;
  }

  /** Takes back the end of the latest span, which nobody has issued. */
  void putBack(long unused) {
    count -= unused;
    if (grant == null) {
      batch.putBack(unused);
    }
  }

  private long grace() {
    long mono = clocks.mono();
    overdueSince = overdueSince == NEVER ? mono : overdueSince;
    return Math.min(RENEWAL_GRACE_MS, rules.sixthMs()) - (mono - overdueSince);
  }

  /**
   * The clock that the lead is measured from: the wall clock, or the logical one while that is
   * ahead. The logical one moves no faster than real time, and no further than IDs need.
   */
  private long pace(long now) {
    if (logical <= now) {
      logicalAt = NEVER;
      logical = now;
      return now;
    }
    long mono = clocks.mono();
    long needed = Math.max(logical, position() + rules.tickMs);
    logical = Math.min(needed, logical + (logicalAt == NEVER ? 0 : mono - logicalAt));
    logicalAt = mono;
    return logical;
  }
}
