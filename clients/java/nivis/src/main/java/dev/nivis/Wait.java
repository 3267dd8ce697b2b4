package dev.nivis;

import static dev.nivis.NivisException.Code.TIMEOUT;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.span;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** One caller's wait. It ends at a deadline in real time, or when the thread is interrupted. */
final class Wait {
  private final long timeoutMs;
  private final long deadline;

  Wait(long timeoutMs) {
    this.timeoutMs = timeoutMs;
    deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(timeoutMs);
  }

  long leftNanos() {
    return deadline - System.nanoTime();
  }

  boolean isOver() {
    return leftNanos() <= 0;
  }

  /** Waits for the signal, for {@code mostMs} at most. Returns false if no time was left. */
  boolean on(CountDownLatch signal, long mostMs) {
    long nanos = Math.min(leftNanos(), TimeUnit.MILLISECONDS.toNanos(mostMs));
    try {
      signal.await(nanos, TimeUnit.NANOSECONDS);
      return nanos > 0;
    } catch (InterruptedException e) {
      throw NivisException.interrupted();
    }
  }

  /** Waits for a result, which must not be null. Returns null if the deadline comes first. */
  <T> T on(Future<T> result) {
    try {
      return result.get(leftNanos(), TimeUnit.NANOSECONDS);
    } catch (TimeoutException e) {
      return null;
    } catch (ExecutionException e) {
      throw NivisException.of(e.getCause());
    } catch (CancellationException e) {
      throw NivisException.closed();
    } catch (InterruptedException e) {
      throw NivisException.interrupted();
    }
  }

  NivisException unanswered() {
    return UNAVAILABLE.error("no server answered within %s; try again", span(timeoutMs));
  }

  NivisException timedOut(String what) {
    return TIMEOUT.error(
        "waited %s for %s; try again, or raise the timeout", span(timeoutMs), what);
  }
}
