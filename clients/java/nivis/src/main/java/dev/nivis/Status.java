package dev.nivis;

import java.time.Duration;
import java.util.Optional;
import java.util.OptionalLong;

/** Whether a generator can issue, and what it holds, at one moment. Asking touches no store. */
public final class Status {
  private final boolean isReady;
  private final NivisException problem;
  private final long worker;
  private final long lagMs;
  private final long left;

  Status(boolean isReady, NivisException problem, long worker, long lagMs, long left) {
    this.isReady = isReady;
    this.problem = problem;
    this.worker = worker;
    this.lagMs = lagMs;
    this.left = left;
  }

  /**
   * Returns whether a call can be expected to succeed. In an outage that stays true for a while.
   */
  public boolean isReady() {
    return isReady;
  }

  /** Returns what needs attention, such as a store that does not answer, even while it is ready. */
  public Optional<NivisException> problem() {
    return Optional.ofNullable(problem);
  }

  /** Returns the worker id that it holds, if it holds one. */
  public OptionalLong worker() {
    return worker < 0 ? OptionalLong.empty() : OptionalLong.of(worker);
  }

  /** Returns how far the time in its IDs is behind the clock, because a renewal is overdue. */
  public Duration lag() {
    return Duration.ofMillis(lagMs);
  }

  /** Returns how many more IDs it could issue at most without the store. */
  public long left() {
    return left;
  }

  @Override
  public String toString() {
    return (isReady ? "ready" : "not ready") + (problem == null ? "" : ": " + problem.getMessage());
  }
}
