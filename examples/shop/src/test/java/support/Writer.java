package support;

import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;

/** Repeats a write on a thread of its own. The first failure ends it, and then fails the test. */
public final class Writer {
  /** One write. */
  public interface Write {
    void run() throws Exception;
  }

  private final AtomicInteger count = new AtomicInteger();
  private final FutureTask<Void> task;
  private volatile boolean isStopped;

  public Writer(Write write) {
    task =
        new FutureTask<>(
            () -> {
              while (!isStopped) {
                write.run();
                count.incrementAndGet();
                Thread.sleep(40);
              }
              return null;
            });
    Thread thread = new Thread(task);
    thread.setDaemon(true);
    thread.start();
  }

  /** How many writes have succeeded. It throws the failure, if there was one. */
  public int count() throws InterruptedException, ExecutionException {
    if (task.isDone()) {
      task.get();
    }
    return count.get();
  }

  public void awaitMore(int writes) throws Exception {
    int goal = count() + writes;
    Program.await(writes + " more writes", () -> count() >= goal);
  }

  /** Waits for a write to fail, and returns why it did. */
  public Throwable failure() throws InterruptedException {
    try {
      task.get();
      throw new AssertionError("no write failed");
    } catch (ExecutionException e) {
      return e.getCause();
    }
  }

  /** Finishes the current write, and returns how many succeeded. */
  public int stop() throws InterruptedException, ExecutionException {
    isStopped = true;
    task.get();
    return count.get();
  }
}
