package dev.nivis;

/** A window: the ticks of one worker id that have been durably set aside for this process. */
final class Grant {
  final long worker;

  /** The first tick that may be used, in Unix milliseconds. */
  final long start;

  /** The first tick that may not. */
  final long horizon;

  Grant(long worker, long start, long horizon) {
    this.worker = worker;
    this.start = start;
    this.horizon = horizon;
  }
}
