package dev.nivis;

import java.time.Instant;
import java.util.Collections;
import java.util.Map;

/** What an ID was made of. */
public final class Decoded {
  private final Instant time;
  private final long worker;
  private final long sequence;
  private final String key;
  private final Map<String, Long> fields;

  Decoded(Instant time, long worker, long sequence, String key, Map<String, Long> fields) {
    this.time = time;
    this.worker = worker;
    this.sequence = sequence;
    this.key = key;
    this.fields = Collections.unmodifiableMap(fields);
  }

  /** Returns the start of its tick or period. It is null for a serial without a whole date. */
  public Instant time() {
    return time;
  }

  /** Returns its worker id, which is all worker fields together. It is 0 for a serial. */
  public long worker() {
    return worker;
  }

  /** Returns its place within its tick or period. */
  public long sequence() {
    return sequence;
  }

  /** Returns the key in an order number or a serial, without padding, or null if it has none. */
  public String key() {
    return key;
  }

  /** Returns each numeric field under its name in the layout or the pattern, in their order. */
  public Map<String, Long> fields() {
    return fields;
  }

  @Override
  public String toString() {
    return (time == null ? "" : time + " ") + (key == null ? "" : key + " ") + fields;
  }
}
