package dev.nivis;

import java.util.Objects;

/** The IDs from {@link #first()} to {@link #last()}, both included, as in SQL's {@code BETWEEN}. */
public final class IdRange {
  private final long first;
  private final long last;

  IdRange(long first, long last) {
    this.first = first;
    this.last = last;
  }

  /** Returns the lowest ID. */
  public long first() {
    return first;
  }

  /** Returns the highest ID. */
  public long last() {
    return last;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof IdRange
        && ((IdRange) other).first == first
        && ((IdRange) other).last == last;
  }

  @Override
  public int hashCode() {
    return Objects.hash(first, last);
  }

  @Override
  public String toString() {
    return first + ".." + last;
  }
}
