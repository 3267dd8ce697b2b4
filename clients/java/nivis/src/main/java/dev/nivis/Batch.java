package dev.nivis;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/**
 * A server's own Snowflake IDs, which stand in for a window while it has no worker id to lend. The
 * lock of the {@link WindowDriver} guards them.
 */
final class Batch {
  /** Consecutive sequence numbers of one worker id in one tick. */
  static final class Piece {
    final long tick;
    final long worker;
    private final long expiresAt;
    private long sequence;
    private long count;

    private Piece(Decoded first, long count, long expiresAt) {
      tick = first.time().toEpochMilli();
      worker = first.worker();
      sequence = first.sequence();
      this.count = count;
      this.expiresAt = expiresAt;
    }

    long sequence() {
      return sequence;
    }
  }

  private final Deque<Piece> pieces = new ArrayDeque<>();
  private long left;

  /** Half of the latest reply. More are wanted once no more than this many are left. */
  private long half;

  /** Cuts runs at the end of each tick. {@code expiresAt} is a time of the monotonic clock. */
  static List<Piece> split(List<Loan.Run> runs, Layout layout, long expiresAt) {
    List<Piece> pieces = new ArrayList<>();
    long sequences = 1L << Long.bitCount(layout.sequenceMask);
    for (Loan.Run run : runs) {
      boolean isDense = run.increment == Long.lowestOneBit(layout.sequenceMask);
      for (long at = 0; at < Nivis.checkCount(Math.toIntExact(run.count)); ) {
        Decoded first = layout.decode(run.first + at * run.increment);
        long count = isDense ? Math.min(run.count - at, sequences - first.sequence()) : 1;
        pieces.add(new Piece(first, count, expiresAt));
        at += count;
      }
    }
    return pieces;
  }

  void add(List<Piece> more) {
    long count = more.stream().mapToLong(piece -> piece.count).sum();
    pieces.addAll(more);
    left += count;
    half = count / 2;
  }

  void clear() {
    pieces.clear();
    left = 0;
  }

  /** Drops what is used up or too old, and returns the piece that is next, if there is one. */
  Piece first(long mono) {
    while (!pieces.isEmpty() && (pieces.peek().count == 0 || pieces.peek().expiresAt <= mono)) {
      left -= pieces.remove().count;
    }
    return pieces.peek();
  }

  /** Takes from the {@link #first} piece, and says how many. It stops at the half, to be asked. */
  long take(long wanted) {
    long count = Math.min(Math.min(wanted, pieces.element().count), isLow() ? left : left - half);
    putBack(-count);
    return count;
  }

  /** Undoes the end of the latest {@link #take}. */
  void putBack(long count) {
    pieces.element().sequence -= count;
    pieces.element().count += count;
    left += count;
  }

  boolean isLow() {
    return left <= half;
  }

  long left() {
    return left;
  }
}
