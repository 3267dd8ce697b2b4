package dev.nivis.spring;

import dev.nivis.Nivis;

/**
 * A bean that changes the builder after the keys under {@code nivis.} are applied, for example to
 * give it a test's clock.
 */
@FunctionalInterface
public interface NivisCustomizer {
  /** Is called once, just before the store is opened. */
  void customize(Nivis.Builder builder);
}
