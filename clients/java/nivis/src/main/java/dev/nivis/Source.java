package dev.nivis;

/**
 * Where grants come from. Everything on the callers' side of this interface issues IDs and knows no
 * store; everything behind it gets grants and makes no ID. Its calls block, and those that reach a
 * store are made only by background threads.
 */
interface Source {
  /**
   * The settings of a generator or a tag, once the source has agreed to them.
   *
   * @return null if the source grants nothing of it, and each ID must be fetched
   */
  Recipe define(String name, String kind);

  /** A way to hold a worker id of a time-based generator. Nothing is claimed yet. */
  Lease lease(Recipe recipe);

  /** The kind of the generator or tag with this name. */
  String kind(String name);

  /** As {@link Snowflake#strangers}. */
  long[] strangers(Recipe recipe, long[] ids);

  /**
   * A way to take ranges from one counter. This call does not block.
   *
   * @param name the tag, or a serial's {@linkplain Pattern#stem stem}
   * @param holder whoever keeps its ranges. It is held weakly.
   */
  Counter counter(Recipe recipe, String name, Counter.Holder holder);
}
