package dev.nivis;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.LockSupport;

/**
 * Spares the callers of busy generators their reading of the clock, by opening a fresh run for them
 * every millisecond.
 *
 * <p>No caller ever wakes it, since that would cost more than thousands of IDs. It looks four times
 * a second at how many were drawn, and ticks until the next look for the generators that were busy.
 */
final class Ticker implements Runnable {
  private static final long LOOK_NANOS = 250_000_000;
  private static final long TICK_NANOS = 1_000_000;

  /** A generator is busy if it issued this many IDs between two looks. */
  static final long STEADY = 1000;

  /**
   * It is also busy if it issued this many in one millisecond. After a pause the processor's caches
   * are cold, and opening a run then costs a caller more than all the rest of such a burst.
   */
  static final long BURST = 16;

  /** Ticking stops after this many looks in a row that found it neither. */
  static final int LINGER = 4;

  private final List<WindowDriver> drivers = new CopyOnWriteArrayList<>();

  void add(WindowDriver driver) {

    drivers.add(driver);
  }

  /** Runs until the thread is interrupted. */
  @Override
  public void run() {
    List<WindowDriver> busy = new ArrayList<>();
    try {
      while (!Thread.currentThread().isInterrupted()) {
        busy.clear();
        for (WindowDriver driver : drivers) {
          if (driver.isBusy()) {
            busy.add(driver);
          } else {
            driver.stopTicking();
          }
        }
        tickUntil(System.nanoTime() + LOOK_NANOS, busy);
      }
    } finally {
      drivers.forEach(WindowDriver::stopTicking);
    }
  }

  private static void tickUntil(long nextLook, List<WindowDriver> busy) {
    while (System.nanoTime() - nextLook < 0 && !Thread.currentThread().isInterrupted()) {
      for (int at = 0; at < busy.size(); at++) {
        busy.get(at).tick();
      }
      LockSupport.parkNanos(busy.isEmpty() ? LOOK_NANOS : TICK_NANOS);
    }
  }
}
