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

  // Its maker sets those of these that apply, before anybody else sees it.
  long issued;
  long leadMs;
  long windowMs;
  long windowLeftMs;
  long layoutLeftMs;

  Status(boolean isReady, NivisException problem, long worker, long lagMs, long left) {
    this.isReady = isReady;
    this.problem = problem;
    this.worker = worker;
    this.lagMs = lagMs;
    this.left = left;
  }

  /**
   * Returns whether a call can be expected to succeed. In an outage that stays true for a while. It
   * is also true for a counter that an operator has retired, so that health checks pass.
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

  /** Returns how many IDs it has issued in this process. */
  public long issued() {
    return issued;
  }

  /** Returns how far the time in its IDs is ahead of the clock. */
  public Duration lead() {
    return Duration.ofMillis(leadMs);
  }

  /** Returns the length of a whole window, or zero for a counter. */
  public Duration window() {
    return Duration.ofMillis(windowMs);
  }

  /** Returns the time until its window ends, unless that is renewed. */
  public Duration windowLeft() {
    return Duration.ofMillis(windowLeftMs);
  }

  /** Returns the time until its time field runs out, or zero for a counter. */
  public Duration layoutLeft() {
    return Duration.ofMillis(layoutLeftMs);
  }

  @Override
  public String toString() {
    return (isReady ? "ready" : "not ready") + (problem == null ? "" : ": " + problem.getMessage());
  }
}
