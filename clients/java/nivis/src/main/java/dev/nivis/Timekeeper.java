package dev.nivis;

import static dev.nivis.NivisException.Code.CLOCK;
import static dev.nivis.Words.span;
import static dev.nivis.Words.time;

import java.util.OptionalLong;

/**
 * Decides which readings of the wall clock to believe. Its owner's lock guards it.
 *
 * <p>A step back is believed at once, since it can spoil nothing. A jump forward would be written
 * into a horizon that is never lowered. So it is doubted, and time goes on by the monotonic clock,
 * until the store's clock agrees with it. For the same reason, nothing is claimed before the two
 * clocks have been compared once.
 */
final class Timekeeper {
  private final Clocks clocks;
  private final long maxSkewMs;

  /** The latest reading of the wall clock, believed or not. */
  long reading;

  /** The time that was believed at the monotonic time {@link #anchorMono}. */
  private long anchor;

  private long anchorMono;

  /** The highest anchor. Coming back up to it, after a step back, is no jump. */
  private long highest = Long.MIN_VALUE;

  private boolean isChecked;
  private boolean isInDoubt;

  Timekeeper(Clocks clocks, long maxSkewMs) {
    this.clocks = clocks;
    this.maxSkewMs = maxSkewMs;
    reading = anchor = clocks.wall();
    anchorMono = clocks.mono();
  }

  /** The time to act on. */
  long now() {
    long before = reading;
    reading = clocks.wall();
    // So close to the anchor it cannot be a jump, which saves reading the second clock.
    boolean isNear = reading >= before && reading - anchor < maxSkewMs && !isInDoubt;
    return isNear ? reading : judge();
  }

  private long judge() {
    long mono = clocks.mono();
    long expected = anchor + (mono - anchorMono);
    isInDoubt = reading > Math.max(expected, highest) + maxSkewMs;
    highest = Math.max(highest, expected);
    anchor = isInDoubt ? expected : reading;
    anchorMono = mono;
    return anchor;
  }

  boolean isInDoubt() {
    return isInDoubt;
  }

  boolean needsComparing() {
    return isInDoubt || !isChecked;
  }

  /** Takes the store's time, which was asked for at the monotonic time {@code askedAt}. */
  void compare(OptionalLong storeTime, long askedAt) {
    long now = now();
    long waitedMs = clocks.mono() - askedAt;
    long told = storeTime.orElse(reading);
    if (agrees(reading, told, waitedMs)) {
      highest = anchor = reading;
      anchorMono = askedAt + waitedMs;
      isInDoubt = false;
    } else if (!isChecked && !agrees(now, told, waitedMs)) {
      throw CLOCK.error(
          "this host's clock (%s) is %s away from the store's (%s), past max_skew (%s); set the"
              + " wrong one right",
          time(now), span(Math.abs(now - told)), time(told), span(maxSkewMs));
    }
    isChecked = true;
  }

  private boolean agrees(long ours, long told, long waitedMs) {
    return told >= ours - waitedMs - maxSkewMs && told <= ours + maxSkewMs;
  }
}
