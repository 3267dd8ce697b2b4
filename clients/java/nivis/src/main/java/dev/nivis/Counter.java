package dev.nivis;

/**
 * Grants ranges of one counter, in the indexes of its {@link Stride}. One thread makes the calls. A
 * call that throws grants nothing, and may be made again.
 */
interface Counter {
  /** Keeps ranges that were granted. */
  interface Holder {
    /** Nothing more may be issued from them, since the store may grant their values again. */
    void drop();

    /** The same for good, since an operator has retired the counter. */
    void end();
  }

  /** The indexes from {@code start} up to, but not including, {@code end}. */
  final class Range {
    long start;
    long end;

    Range(long start, long end) {
      this.start = start;
      this.end = end;
    }

    long size() {
      return end - start;
    }
  }

  /** Makes sure that the counter can grant, and returns how many more values it has at most. */
  long prepare();

  /** The step that is stored with the counter, as of {@link #prepare}. */
  long step();

  /**
   * Takes {@code count} values, or fewer at the counter's end. Ranges only rise. A server takes
   * {@code count} for the demand since its last range, and chooses the size itself.
   *
   * @return null if something has changed, and it must be prepared again
   */
  Range take(long count);
}
