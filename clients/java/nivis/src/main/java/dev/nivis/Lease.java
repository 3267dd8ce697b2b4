package dev.nivis;

import java.util.OptionalLong;

/**
 * Holds one worker id at a time: claim, renew, release. One thread makes the calls. A call that
 * throws grants nothing, and may be made again.
 */
interface Lease {
  /** The time at the source of the grants, if it has a clock apart from this host's. */
  OptionalLong sourceTime();

  /** The clocks and the threads that its generator is to run on. */
  default Host host(Host shared) {
    return shared;
  }

  /** Hears, before each of the calls below, how many IDs were issued and the tick above them. */
  default void used(long issued, long firstUnused) {}

  /**
   * Claims a worker id.
   *
   * @param firstUnused the first tick above every ID so far. The grant starts no lower.
   * @return null if none is free yet, and waiting may help
   */
  Grant claim(long now, long firstUnused);

  /** Extends the grant to {@code horizon}. Returns null if another process has the worker id. */
  Grant renew(long horizon);

  /** Gives back all from {@code firstUnused} on, if anything is held. Issuing must have stopped. */
  void release(long firstUnused);
}
