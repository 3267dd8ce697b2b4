package dev.nivis;

import java.util.List;

/**
 * A window: the ticks of one worker id that have been durably set aside for this process. A server
 * may send a batch in its place.
 */
final class Grant {
  final long worker;

  /** The first tick that may be used, in Unix milliseconds. */
  final long start;

  /** The first tick that may not be used. */
  final long horizon;

  /** Unless this is null, it is all that the grant holds. */
  List<Batch.Piece> batch;

  /** How a server wants its window used. Null leaves that to the generator's rules. */
  Terms terms;

  /** The timing of a lent window, in milliseconds. */
  static final class Terms {
    long coastMs;
    long renewMs;
    long maxLeadMs;
    long maxLagMs;
    boolean startsAtRandom;
  }

  Grant(long worker, long start, long horizon) {
    this.worker = worker;
    this.start = start;
    this.horizon = horizon;
  }
}
