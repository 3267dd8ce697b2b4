package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;

import java.util.stream.LongStream;

/**
 * The values {@code v} of a counter for which {@code v % increment == offset}. The store keeps
 * plain values. A process numbers its own from 0, and such a number is called an <i>index</i>.
 */
final class Stride {
  static final Stride PLAIN = new Stride(1, 0);

  final long increment;
  final long offset;

  Stride(long increment, long offset) {
    this.increment = increment;
    this.offset = offset;
  }

  boolean isPlain() {
    return increment == 1;
  }

  boolean isSame(Stride other) {
    return increment == other.increment && offset == other.offset;
  }

  /** Those of its values that belong to {@code region}. */
  Stride within(Region region) {
    long[] shared =
        LongStream.range(0, 2 * region.count)
            .map(this::value)
            .filter(value -> value % region.count == region.index)
            .toArray();
    if (shared.length == 0) {
      throw CONFLICT.error(
          "%s leave %s no value; use an increment that has no factor in common with %d",
          this, region, region.count);
    }
    return new Stride(shared[1] - shared[0], shared[0]);
  }

  long value(long index) {
    return index * increment + offset;
  }

  /** The index of its first value at or above {@code value}. */
  long index(long value) {
    return -Math.floorDiv(offset - value, increment);
  }

  /** The lowest that the stored counter can stand once all indexes below this one are granted. */
  long past(long index) {
    return index > 0 ? value(index - 1) + 1 : index;
  }

  /** How many of its values a range of {@code step} plain ones should hold. */
  long step(long step) {
    return Math.max(1, step / increment);
  }

  @Override
  public String toString() {
    return "increment " + increment + " and offset " + offset;
  }
}
