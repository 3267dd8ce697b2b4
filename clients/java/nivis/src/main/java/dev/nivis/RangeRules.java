package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;

/** The settings that segments and serials share. Nothing changes once the generator runs. */
final class RangeRules {
  private static final long DEFAULT_MAX_STEP = 1_000_000;

  /** The first value that is too large to issue. */
  final long end;

  /** Null follows the store. */
  Boolean isStrict;

  /** The counter's own stride. Null follows the store. */
  Stride ownStride;

  /** The values that it issues here: those of its own stride that belong to the region. */
  Stride stride;

  /** Whether to make the counter if it has never existed, and its first value and step if so. */
  boolean creates = true;

  final long start;
  final long storedStep;

  /** The smallest and the largest range to ask for, or 0 where the stored step decides. */
  private final long step;

  private final long maxStep;

  /** Reads the keys. A serial's ranges are small, since people read it and restarts leave gaps. */
  RangeRules(Section section, boolean isSerial, long end) {
    this.end = end;
    long usualMax = isSerial ? Math.max(1, Math.min(end / 100, DEFAULT_MAX_STEP)) : 0;
    long usualStep = Math.min(100, usualMax);
    if (section.has("ordering")) {
      isStrict = section.choice("ordering", "trend", "strict").equals("strict");
    }
    start = section.integer("start", 1, 0, end - 1);
    long given = section.integer("step", 0, 1, Integer.MAX_VALUE);
    step = given > 0 ? given : usualStep;
    long absentMax = isSerial ? Math.max(usualMax, given) : 0;
    maxStep = section.integer("max_step", absentMax, Math.max(1, given), Integer.MAX_VALUE);
    storedStep = Math.min(step > 0 ? step : 1000, maxStep > 0 ? maxStep : Integer.MAX_VALUE);
    if (section.has("increment")) {
      long increment = section.integer("increment", 1, 1, Integer.MAX_VALUE);
      ownStride = new Stride(increment, section.integer("offset", 0, 0, increment - 1));
    } else if (section.has("offset")) {
      throw CONFIG.error("an offset needs an increment; give both");
    }
  }

  /** Whether both would make a counter, and take ranges from it, in the same way. */
  boolean isSame(RangeRules other) {
    return start == other.start && step == other.step && maxStep == other.maxStep;
  }

  /** The first index that is too large. The value after the last must fit in the store too. */
  long endIndex() {
    return Math.min(stride.index(end), (Long.MAX_VALUE - stride.offset) / stride.increment);
  }

  /** The smallest range to ask for, in indexes, given the step that is stored with the counter. */
  long leastStep(long stored) {
    return Math.min(stride.step(step > 0 ? step : stored), mostStep(stored));
  }

  long mostStep(long stored) {
    return stride.step(
        maxStep > 0 ? maxStep : Math.max(DEFAULT_MAX_STEP, step > 0 ? step : stored));
  }
}
