package dev.nivis;

/** One of several stores that never talk, and share out all worker ids and counter values. */
final class Region {
  /** The only store: it has every worker id and every value. */
  static final Region NONE = new Region(0, 1);

  final long index;
  final long count;

  Region(long index, long count) {
    this.index = index;
    this.count = count;
  }

  /** The region in a store's identity. */
  static Region of(Json identity) {
    if (!identity.has("region")) {
      return NONE;
    }
    Json region = identity.object("region");
    return new Region(region.number("index"), region.number("count"));
  }

  boolean isSame(Region other) {
    return index == other.index && count == other.count;
  }

  Json toJson() {
    return new Json().put("index", index).put("count", count);
  }

  @Override
  public String toString() {
    return this == NONE ? "no region" : "region " + index + "/" + count;
  }
}
