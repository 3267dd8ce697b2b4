package dev.nivis;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntFunction;
import org.junit.jupiter.api.function.Executable;

/** Assertions that many tests share. */
final class Checks {
  private Checks() {}

  /** Demands a failure with this code, whose message holds each of {@code words}. */
  static NivisException refused(NivisException.Code code, Executable call, String... words) {
    NivisException refusal = assertThrows(NivisException.class, call);
    assertEquals(code, refusal.code(), refusal.getMessage());
    for (String word : words) {
      assertTrue(refusal.getMessage().contains(word), refusal.getMessage());
    }
    return refusal;
  }

  /**
   * Tries until {@code check} passes. The deadline is far off, and only keeps a test from hanging.
   */
  static void eventually(Executable check) {
    for (Wait wait = new Wait(30_000); ; LockSupport.parkNanos(10_000_000)) {
      try {
        check.execute();
        return;
      } catch (Throwable failure) {
        if (wait.isOver()) {
          fail(failure);
        }
      }
    }
  }

  static void assertRising(long[] ids) {
    for (int at = 1; at < ids.length; at++) {
      if (ids[at - 1] >= ids[at]) {
        fail(ids[at - 1] + " is followed by " + ids[at]);
      }
    }
  }

  static void assertDistinct(List<long[]> lists) {
    assertRising(lists.stream().flatMapToLong(Arrays::stream).sorted().toArray());
  }

  /** Releases so many threads at once, and returns what each gave. */
  static <T> List<T> together(int count, IntFunction<T> work) {
    ExecutorService threads = Executors.newFixedThreadPool(count);
    CyclicBarrier barrier = new CyclicBarrier(count);
    try {
      List<Future<T>> outcomes = new ArrayList<>();
      for (int index = 0; index < count; index++) {
        int own = index;
        outcomes.add(
            threads.submit(
                () -> {
                  barrier.await();
                  return work.apply(own);
                }));
      }
      List<T> results = new ArrayList<>();
      for (Future<T> outcome : outcomes) {
        results.add(outcome.get());
      }
      return results;
    } catch (InterruptedException | ExecutionException e) {
      throw new AssertionError(e);
    } finally {
      threads.shutdownNow();
    }
  }
}
