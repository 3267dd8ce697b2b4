package dev.nivis;

import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;

import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.OptionalLong;
import java.util.function.UnaryOperator;

/**
 * The database that keeps grants. It has <i>records</i>, which are texts that change only by
 * compare-and-swap, and <i>counters</i>, which only rise. It holds no policy.
 *
 * <p>A write that returns is durable. One that throws may have been made or not, and is never
 * repeated here.
 */
interface Store {
  /** The two kinds of counter have separate names. */
  enum Kind {
    SEGMENT,
    SERIAL;

    /** The key of a record about a counter. */
    String key(String name) {
      return name().toLowerCase(Locale.ROOT) + ":" + name;
    }
  }

  /** A counter. */
  final class Row {
    /** The first value not yet granted: Leaf's {@code max_id}. */
    final long next;

    final long step;

    Row(long next, long step) {
      this.next = next;
      this.step = step;
    }
  }

  /** A record as it was last read. A null text means that there was none. */
  final class Guard {
    final String group;
    final String key;
    final String text;

    Guard(String group, String key, String text) {
      this.group = group;
      this.key = key;
      this.text = text;
    }
  }

  /** The store's URL, without a password. */
  String address();

  /** The store's own clock, if it has one apart from this host's. */
  OptionalLong now();

  /** Marks the store as one that the first release of nivis must not open. */
  void raiseFormat();

  /** A record's text, or null. */
  String read(String group, String key);

  /** Every record of a group, by key. */
  Map<String, String> list(String group);

  /** Writes {@code text} if the record is exactly {@code expected}, where null means absent. */
  boolean swap(String group, String key, String expected, String text);

  /** A counter, or null. */
  Row counter(Kind kind, String name);

  Map<String, Row> counters(Kind kind);

  boolean hasCounters();

  /** Makes a counter, unless it exists. */
  void create(Kind kind, String name, long start, long step);

  /** Sets a counter to at least {@code next}. */
  void raise(Kind kind, String name, long next);

  /**
   * Atomically adds to a counter, and returns the sum. The values passed over are granted. Nothing
   * is, if the counter is missing or one of the guards no longer holds.
   */
  OptionalLong advance(Kind kind, String name, long by, List<Guard> guards);

  default Json record(String group, String key) {
    return Json.record(read(group, key));
  }

  /** Replaces a record, which may be null, with what {@code change} makes of it, unless that is. */
  default void update(String group, String key, UnaryOperator<Json> change) {
    for (int race = 0; race < 16; race++) {
      String old = read(group, key);
      Json changed = change.apply(Json.record(old));
      if (changed == null
          || changed.toString().equals(old)
          || swap(group, key, old, changed.toString())) {
        return;
      }
    }
    throw UNAVAILABLE.error("the record %s keeps changing; try again", quote(group + "/" + key));
  }

  /** Writes a record unless there is one, and returns the one that the store then has. */
  default Json writeOnce(String group, String key, Json record) {
    Json found = record(group, key);
    if (found == null) {
      found = swap(group, key, null, record.toString()) ? record : record(group, key);
    }
    if (found == null) {
      throw UNAVAILABLE.error("the store lost the record %s; try again", quote(group + "/" + key));
    }
    return found;
  }

  /** Makes a counter that is missing, and raises one that is lower. */
  default void restore(Kind kind, String name, long next, long step) {
    create(kind, name, next, step);
    raise(kind, name, next);
  }

  /** Whether it has no counter, and no generator has started on it. */
  default boolean isUnused() {
    return !hasCounters() && list(Definitions.GROUP).isEmpty();
  }
}
