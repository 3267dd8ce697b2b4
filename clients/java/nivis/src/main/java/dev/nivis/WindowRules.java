package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.Words.span;
import static dev.nivis.Words.time;

import java.util.List;

/**
 * The settings that all time-based kinds share. Time is cut into ticks, and each worker id has a
 * sequence in each tick. Times are Unix milliseconds. Nothing changes once the generator runs,
 * except that a lent {@link Grant} brings its own timing, which is set under the driver's lock.
 */
final class WindowRules {
  /** Short, because the next process pinned to the same id must wait it out after a crash. */
  private static final long PINNED_WINDOW_MS = 5000;

  final long epoch;
  final long tickMs;

  /** The first instant that does not fit. */
  final long end;

  final long workers;
  final long sequences;

  /** The lowest and the highest worker id that may be claimed. */
  long low;

  long high;
  boolean isPinned;

  /** The first tick that may be used. */
  long firstTick;

  /** How far ahead a grant reaches: at least six whole ticks. */
  long windowMs;

  long maxLeadMs;
  long maxLagMs;
  long maxSkewMs;
  boolean startsAtRandom;

  /** Whether every call reads the clock, however busy the generator is. */
  boolean isPrecise;

  WindowRules(long epoch, long tickMs, long end, long workers, long sequences) {
    this.epoch = epoch;
    this.tickMs = tickMs;
    this.end = end;
    this.workers = workers;
    this.sequences = sequences;
    high = workers - 1;
    firstTick = epoch;
  }

  /** Reads the keys. {@code worker} counts from {@link #low}, and may not leave the allowed ids. */
  void read(Section section) {
    long pinned = section.has("worker") ? low + section.integer("worker", 0, 0, high - low) : -1;
    List<String> range = section.list("worker_range");
    if (range != null) {
      section.parsed("worker_range", null, text -> narrowTo(range));
    }
    isPinned = pinned >= 0;
    if (isPinned && (pinned < low || pinned > high)) {
      throw CONFIG.error("worker id %d is outside worker_range; change one of them", pinned);
    } else if (isPinned) {
      low = high = pinned;
    }
    long usualMs = isPinned ? PINNED_WINDOW_MS : 60_000;
    long wantedMs = section.durationMs("window", usualMs, Math.max(600, 6 * tickMs));
    windowMs = Math.max(6, (wantedMs + tickMs - 1) / tickMs) * tickMs;
    maxLeadMs = section.durationMs("max_lead", Math.max(1000, tickMs), 0);
    if (maxLeadMs != 0 && maxLeadMs < tickMs) {
      throw CONFIG.error("max_lead: it is below one tick; use at least %s, or 0", span(tickMs));
    }
    maxLagMs = section.durationMs("max_lag", 3_600_000, 0);
    maxSkewMs = section.durationMs("max_skew", 60_000, 100);
    startsAtRandom = section.choice("sequence_start", "random", "zero").equals("random");
    isPrecise = section.choice("clock", "cached", "precise").equals("precise");
    section.choice("on_clock_back", "continue");
    section.choice("lanes", "1");
  }

  private Void narrowTo(List<String> range) {
    if (range.size() != 2) {
      throw CONFIG.error("give the lowest and the highest worker id, within %d to %d", low, high);
    }
    low = Section.integer(range.get(0), low, high);
    high = Section.integer(range.get(1), low, high);
    return null;
  }

  /** Keeps only the worker ids that belong to {@code region}. */
  void narrowTo(Region region) {
    long size = workers / region.count;
    long first = region.index * size;
    if (Math.max(low, first) > Math.min(high, first + size - 1)) {
      throw CONFIG.error(
          "it needs one of the worker ids %d to %d, and %s has %d, from %d; choose `datacenter`,"
              + " `worker` and `worker_range` within those, or a layout with more",
          low, high, region, size, first);
    }
    low = Math.max(low, first);
    high = Math.min(high, first + size - 1);
  }

  /** Refuses a time at which the generator cannot issue. */
  void check(long now) {
    if (now < epoch) {
      throw CONFIG.error(
          "its epoch %s is in the future (it is now %s); choose one in the past, or set the clock"
              + " right",
          time(epoch), time(now));
    } else if (now >= end) {
      throw ranOut();
    }
  }

  NivisException ranOut() {
    return EXHAUSTED.error(
        "its time field ran out at %s, and a later epoch would repeat its IDs; continue under a new"
            + " generator name with a wider time field, and add `space` with the old name",
        time(end));
  }

  /** The start of the tick that holds {@code time}. */
  long tickOf(long time) {
    return tickMs == 1 ? time : time - Math.floorMod(time - epoch, tickMs);
  }

  /** Renewals come this often, and this much of the end of a grant is kept for an outage. */
  long sixthMs() {
    return windowMs / tickMs / 6 * tickMs;
  }

  /** How far ahead of the clock a healthy holder may leave its horizon when it releases. */
  long reachMs() {
    return maxLeadMs + tickMs;
  }
}
