package dev.nivis;

import java.util.function.LongConsumer;
import java.util.function.LongSupplier;

/** Runs chores, one at a time. A simulation runs them in an order and at a time of its choosing. */
interface Scheduler {
  /**
   * Makes a chore, which does not run yet.
   *
   * @param step does the work, and returns the milliseconds until it is due again, or -1 for never
   * @return a way to have it run within so many milliseconds
   */
  LongConsumer chore(LongSupplier step);
}
