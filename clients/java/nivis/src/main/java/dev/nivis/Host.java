package dev.nivis;

import java.lang.management.ManagementFactory;
import java.util.SplittableRandom;
import java.util.function.LongSupplier;

/** What the generators of one {@link Nivis} take from their process: clocks, threads and chance. */
final class Host {
  /** A start makes many calls to the store, so it may take this long however short the timeout. */
  static final long LONGEST_START_MS = 15_000;

  final Clocks clocks;
  final long timeoutMs;

  /** Leases have a thread to themselves, so that counters that are stuck hold up no renewal. */
  final Scheduler leasing;

  final Scheduler refilling;
  private final LongSupplier seeds;

  Host(Clocks clocks, long timeoutMs, Scheduler leasing, Scheduler refilling, LongSupplier seeds) {
    this.clocks = clocks;
    this.timeoutMs = timeoutMs;
    this.leasing = leasing;
    this.refilling = refilling;
    this.seeds = seeds;
  }

  Host with(Clocks ownClocks, Scheduler ownLeasing) {
    return new Host(ownClocks, timeoutMs, ownLeasing, refilling, seeds);
  }

  SplittableRandom random() {
    return new SplittableRandom(seeds.getAsLong());
  }

  /** A number that tells one write, tenure or process from every other. */
  long token() {
    return seeds.getAsLong() >>> 1;
  }

  /** Names this process in the store, so that an operator can find it. */
  static Json holder() {
    String[] pidAndHost = ManagementFactory.getRuntimeMXBean().getName().split("@", 2);
    long pid = pidAndHost[0].matches("[0-9]{1,9}") ? Long.parseLong(pidAndHost[0]) : 0;
    return new Json().put("host", pidAndHost[pidAndHost.length - 1]).put("pid", pid);
  }
}
