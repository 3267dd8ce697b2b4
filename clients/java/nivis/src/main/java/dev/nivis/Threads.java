package dev.nivis;

import static dev.nivis.NivisException.Code.UNAVAILABLE;

import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;

/**
 * The daemon threads of one {@link Nivis}. Every call to a store runs on one of them and never on a
 * caller's, where a connection could belong to a transaction that is later rolled back.
 */
final class Threads {
  private static final AtomicInteger INSTANCES = new AtomicInteger();

  /** How long closing lets a statement that is under way go on. */
  private static final long GRACE_MS = 1000;

  /** How long closing waits for the threads, once they have been interrupted. */
  private static final long JOIN_MS = 2000;

  private final String prefix = "nivis-" + INSTANCES.incrementAndGet() + "-";
  private final List<Thread> started = new CopyOnWriteArrayList<>();
  private final List<ExecutorService> pools = new CopyOnWriteArrayList<>();

  /** One thread, and the chores that it runs. */
  final class Runner implements Scheduler {
    private final ScheduledThreadPoolExecutor pool;

    Runner(String job) {
      pool = new ScheduledThreadPoolExecutor(1, work -> thread(job, work));
      pool.setRemoveOnCancelPolicy(true);
      // Started now, so that it inherits no thread-local value from whichever caller comes first.
      pool.prestartCoreThread();
      pools.add(pool);
    }

    @Override
    public LongConsumer chore(LongSupplier step) {
      return new Chore(pool, step);
    }

    private <T> Future<T> submit(Callable<T> work) {
      try {
        return pool.submit(work);
      } catch (RejectedExecutionException e) {
        throw NivisException.closed();
      }
    }

    /**
     * Runs {@code work}, which returns no null, and tries it again in an outage until the timeout.
     */
    <T> T call(long timeoutMs, Callable<T> work) {
      for (Wait retries = new Wait(timeoutMs); ; ) {
        Wait wait = new Wait(Math.max(timeoutMs, Host.LONGEST_START_MS));
        Future<T> future = submit(work);
        try {
          T result = wait.on(future);
          if (result == null) {
            throw wait.timedOut("the store");
          }
          return result;
        } catch (NivisException cause) {
          future.cancel(false);
          if (cause.code() != UNAVAILABLE || !retries.on(new CountDownLatch(1), 100)) {
            throw cause;
          }
        }
      }
    }
  }

  private static final class Chore implements LongConsumer, Runnable {
    private final ScheduledThreadPoolExecutor pool;
    private final LongSupplier step;
    private ScheduledFuture<?> pending;

    Chore(ScheduledThreadPoolExecutor pool, LongSupplier step) {
      this.pool = pool;
      this.step = step;
    }

    @Override
    public synchronized void accept(long ms) {
      if (ms < 0 || (pending != null && pending.getDelay(TimeUnit.MILLISECONDS) <= ms)) {
        return;
      } else if (pending != null) {
        pending.cancel(false);
      }
      try {
        pending = pool.schedule(this, ms, TimeUnit.MILLISECONDS);
      } catch (RejectedExecutionException closed) {
        pending = null;
      }
    }

    @Override
    public void run() {
      synchronized (this) {
        pending = null;
      }
      // If the step dies of an Error, such as a full heap, the chore must still come again.
      long nextMs = 1000;
      try {
        nextMs = step.getAsLong();
      } finally {
        accept(nextMs);
      }
    }
  }

  /** Up to {@code most} threads that come when needed and go when idle. */
  ExecutorService pool(String job, int most) {
    ExecutorService pool =
        new ThreadPoolExecutor(
            0, most, 10, TimeUnit.SECONDS, new SynchronousQueue<>(), work -> thread(job, work));
    pools.add(pool);
    return pool;
  }

  private Thread thread(String job, Runnable work) {
    Thread thread = new Thread(work, prefix + job);
    thread.setDaemon(true);
    started.removeIf(old -> old.getState() == Thread.State.TERMINATED);
    started.add(thread);
    return thread;
  }

  /** Closes the sessions and ends every thread. Returns false if the caller was interrupted. */
  boolean stop(List<Session> sessions) {
    // A connection that has just died can block even its closing, so that gets a thread too.
    sessions.forEach(session -> thread("close", session::close).start());
    Wait grace = new Wait(GRACE_MS);
    try {
      try {
        for (Session session : sessions) {
          session.awaitClosed(grace);
        }
      } finally {
        sessions.forEach(Session::abort);
        pools.forEach(
            pool -> pool.shutdownNow().forEach(dropped -> ((Future<?>) dropped).cancel(false)));
      }
      join();
      return true;
    } catch (InterruptedException e) {
      return false;
    }
  }

  private void join() throws InterruptedException {
    Wait wait = new Wait(JOIN_MS);
    for (Thread thread : started) {
      if (thread.getName().endsWith(Servers.JOB)) {
        // It ends by its own timeouts, and holds nothing that anybody waits for.
        continue;
      }
      TimeUnit.NANOSECONDS.timedJoin(thread, wait.leftNanos());
      if (thread.isAlive()) {
        Words.LOG.warning(thread.getName() + " is stuck in the JDBC driver; give that a timeout");
      }
    }
  }
}
