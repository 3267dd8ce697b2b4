package dev.nivis;

import java.time.Clock;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;

/** A wall clock and a monotonic one that move only when they are told to. */
final class ManualClock extends Clock {
  /** 2026-12-26T06:30:15.120Z, the time that the shared examples name. */
  static final long START = 1_798_266_615_120L;

  volatile long wall;
  volatile long mono;

  ManualClock(long wall) {
    this.wall = wall;
  }

  /** Lets time pass. */
  synchronized void advance(long ms) {
    mono += ms;
    wall += ms;
  }

  /** Sets the wall clock forward or back, while no time passes. */
  synchronized void step(long ms) {
    wall += ms;
  }

  long nanoTime() {
    return mono * 1_000_000;
  }

  @Override
  public Instant instant() {
    return Instant.ofEpochMilli(wall);
  }

  @Override
  public ZoneId getZone() {
    return ZoneOffset.UTC;
  }

  @Override
  public Clock withZone(ZoneId zone) {
    throw new UnsupportedOperationException();
  }
}
