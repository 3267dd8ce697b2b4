package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.time;

import java.util.Comparator;
import java.util.List;
import java.util.function.Function;

/**
 * The record that says whether a store has lost writes, what was done about that, and whether it is
 * one end of a move. Its text guards every advance of a counter, so a change stops each node at its
 * next write, until that node has read the record again.
 */
final class Standing {
  static final String META = "meta";
  static final String KEY = "standing";

  /** The time of something that has not happened. */
  static final long NEVER = Long.MIN_VALUE;

  /** How far apart the clocks of nodes are taken to be: the default {@code max_skew}. */
  private static final long SKEW_MS = 60_000;

  /** Null if the store has no such record. */
  final String text;

  final Json record;

  Standing(String text) {
    this.text = text;
    record = text == null ? Json.record() : Json.record(text);
  }

  /** Replaces a store's standing with what {@code change} makes of it, unless that is null. */
  static void update(Store store, Function<Standing, Json> change) {
    store.update(META, KEY, old -> change.apply(new Standing(old == null ? null : old.toString())));
  }

  Store.Guard guard() {
    return new Store.Guard(META, KEY, text);
  }

  /** Whether the store is marked as having lost writes. */
  boolean isLost() {
    return record.has("lost");
  }

  /** Why no counter may be used while the store is marked. */
  NivisException loss(Store store) {
    return CONFLICT.error(
        "%s was found at %s to have lost writes, as after a restore or a failover, so its counters"
            + " would repeat IDs; run `nivis store recover`",
        store.address(), time(record.number("lost")));
  }

  /** Why the store grants nothing, or null unless it was moved, is being filled or is a witness. */
  NivisException closure(Store store) {
    if (record.has("seal")) {
      return moved(store, record.object("seal"));
    } else if (record.has("arrival") && !record.object("arrival").flag("is_open")) {
      return UNAVAILABLE.error(
          "%s is being filled from %s, and grants nothing until that is done; wait for `nivis store"
              + " move` or `import` to end, or run it again if it was cut off",
          store.address(), quote(record.object("arrival").text("from")));
    } else if (record.flag("is_witness")) {
      return CONFLICT.error(
          "%s is the witness of another store; open that store, and pass this one to witness()",
          store.address());
    }
    return null;
  }

  static NivisException moved(Store store, Json seal) {
    return STORE.error(
        "%s was sealed at %s, and has moved to %s; point the DataSource there, and restart",
        store.address(), time(seal.number("at")), quote(seal.text("to")));
  }

  void demandOpen(Store store) {
    NivisException closure = closure(store);
    if (closure != null) {
      throw closure;
    }
  }

  /** The token of the store's witness, or null if it has none. */
  String witness() {
    return record.has("witness") ? record.object("witness").text("token") : null;
  }

  /** How many witnesses the store has had. */
  long generation() {
    return record.number("generation", 0);
  }

  /**
   * Its record with the recoveries, cutoffs and floor that a witness kept, or null if it has them.
   */
  Json inheriting(Json head) {
    List<Json> recoveries = record.objects("recoveries");
    head.objects("recoveries").stream()
        .filter(kept -> !recoveries.contains(kept))
        .forEach(recoveries::add);
    recoveries.sort(Comparator.comparingLong(recovery -> recovery.number("at")));
    Json merged = record.copy();
    if (!recoveries.isEmpty()) {
      merged.put("recoveries", recoveries);
    }
    if (head.has(Cutoffs.FIELD)) {
      merged.put(Cutoffs.FIELD, Cutoffs.join(record, head));
    }
    if (head.number("floor", NEVER) > record.number("floor", NEVER)) {
      merged.put("floor", head.number("floor"));
    }
    return merged.equals(record) ? null : merged;
  }

  /** When the latest recovery ended. */
  long recoveredAt() {
    return latest("at");
  }

  /** A time before which every window that the store has lost was granted. */
  long lostWindowsBefore() {
    return Math.max(latest("windows_before"), record.number("lost", NEVER));
  }

  private long latest(String field) {
    return record.objects("recoveries").stream()
        .mapToLong(r -> r.number(field))
        .max()
        .orElse(NEVER);
  }

  /** What to add to a counter that no recovery knew of, since the store may have lost it whole. */
  long unknownMargin(Store.Kind kind, long since) {
    long sum = 0;
    for (Json recovery : record.objects("recoveries")) {
      long latest = Math.max(recovery.number("at"), recovery.number("windows_before"));
      if (since <= latest + SKEW_MS + recovery.number("postdate_ms", 0)) {
        long margin = recovery.number(kind == Store.Kind.SERIAL ? "serial_margin" : "margin");
        sum += Math.min(margin, Long.MAX_VALUE - sum);
      }
    }
    return sum;
  }
}
