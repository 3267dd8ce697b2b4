package dev.nivis;

import java.util.function.LongSupplier;

/** The wall clock and a monotonic one, both in milliseconds. */
final class Clocks {
  static final Clocks SYSTEM = new Clocks(System::currentTimeMillis, System::nanoTime);

  private final LongSupplier wall;
  private final LongSupplier nanos;

  Clocks(LongSupplier wall, LongSupplier nanos) {
    this.wall = wall;
    this.nanos = nanos;
  }

  long wall() {
    return this == SYSTEM ? System.currentTimeMillis() : wall.getAsLong();
  }

  long mono() {
    return Math.floorDiv(nanos.getAsLong(), 1_000_000L);
  }
}
