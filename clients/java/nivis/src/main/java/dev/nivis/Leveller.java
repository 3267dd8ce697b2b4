package dev.nivis;

import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Standing.META;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * Copies what a store or its witness knows to the other. It only raises, so it can be cut off, and
 * be run by several nodes at once while others grant. It reads the witness first, so a store that
 * is found behind has certainly lost writes.
 */
final class Leveller {
  /** How many races for one record may be lost before giving up. */
  static final int MAX_RACES = 256;

  private static final long DEFAULT_STEP = 1000;

  private final Store store;
  private final Store witness;
  private final Host host;

  Leveller(Store store, Store witness, Host host) {
    this.store = store;
    this.witness = witness;
    this.host = host;
  }

  static NivisException keepsChanging() {
    return UNAVAILABLE.error("other nodes keep changing the witness's record; try again");
  }

  /**
   * Levels everything but the holes below each counter, and returns what closes those. Running that
   * a little later lets ranges that are on their way to the witness arrive, and so leaves no gap.
   */
  Runnable level() {
    copyFacts();
    // A tag must not come back before its ordering and its stride.
    Stream.of(Definitions.GROUP, Orderings.GROUP, StoreCounter.KEYS)
        .forEach(group -> eachDiffering(group, key -> mirror(group, key, () -> {})));
    List<Runnable> closings = new ArrayList<>();
    Map<String, String> seen = witness.list(Seen.GROUP);
    for (Store.Kind kind : Store.Kind.values()) {
      levelCounters(kind, seen, closings);
    }
    // A mark without its counter would say that the counter has vanished, so marks come after.
    eachDiffering(StoreCounter.MARKS, key -> mirror(StoreCounter.MARKS, key, () -> {}));
    eachDiffering("changes", key -> mirror("changes", key, () -> {}));
    for (String space : store.list(Definitions.GROUP).keySet()) {
      String group = WorkerRecord.group(space);
      eachDiffering(group, key -> levelWorker(group, key));
    }
    return () -> closings.forEach(Runnable::run);
  }

  /** Whether either end has a ledger. This library does not level those. */
  boolean hasLedgers() {
    return !witness.list("ledgers").isEmpty() || !store.list("ledgers").isEmpty();
  }

  private void eachDiffering(String group, Consumer<String> mend) {
    Map<String, String> theirs = witness.list(group);
    Map<String, String> ours = store.list(group);
    Stream.concat(theirs.keySet().stream(), ours.keySet().stream())
        .distinct()
        .filter(key -> !Objects.equals(theirs.get(key), ours.get(key)))
        .forEach(mend);
  }

  /**
   * Reads a record that both ends keep, and copies it to the one that lacks it or has an earlier
   * text.
   */
  String mirror(String group, String key, Runnable beforeRestoring) {
    for (int race = 0; race < MAX_RACES; race++) {
      String theirs = witness.read(group, key);
      String ours = store.read(group, key);
      if (Objects.equals(ours, theirs)) {
        return ours;
      }
      // A definition never changes, and is not used before the witness has it.
      if ((theirs != null && group.equals(Definitions.GROUP))
          || revision(theirs) > revision(ours)) {
        beforeRestoring.run();
        if (store.swap(group, key, ours, theirs)) {
          return theirs;
        }
      } else if (witness.swap(group, key, theirs, ours)) {
        return ours;
      }
    }
    throw keepsChanging();
  }

  private static long revision(String text) {
    return text == null ? -1 : Json.record(text).number("revision", 0);
  }

  private void levelCounters(Store.Kind kind, Map<String, String> seen, List<Runnable> closings) {
    Map<String, Store.Row> rows = store.counters(kind);
    String prefix = kind.key("");
    // Read after the listings, since a pruning may be removing what they showed.
    Cutoffs cutoffs = cutoffs(kind);
    for (Map.Entry<String, String> entry : seen.entrySet()) {
      if (entry.getKey().startsWith(prefix)) {
        String name = entry.getKey().substring(prefix.length());
        Seen refused = new Seen(entry.getValue());
        if (isBehind(rows.get(name), refused) && !cutoffs.cover(name)) {
          restore(kind, name, refused);
        }
      }
    }
    rows.forEach(
        (name, row) -> {
          if (new Seen(seen.get(kind.key(name))).firstOpen() < row.next) {
            closings.add(() -> close(kind, name, row.next, row.step));
          }
        });
  }

  /** The witness's own cutoffs for counters of this kind. */
  Cutoffs cutoffs(Store.Kind kind) {
    return new Cutoffs(kind == Store.Kind.SERIAL ? witness.record(Pact.GROUP, Pact.ROLE) : null);
  }

  static boolean isBehind(Store.Row row, Seen seen) {
    return seen.text != null && (row == null || row.next < seen.top());
  }

  /** Makes or raises the store's counter, to above all that the witness refuses. */
  void restore(Store.Kind kind, String name, Seen seen) {
    store.restore(kind, name, seen.top(), seen.step > 0 ? seen.step : DEFAULT_STEP);
  }

  /** Makes the witness refuse every value below {@code next}, which the store has reached. */
  void close(Store.Kind kind, String name, long next, long step) {
    if (cutoffs(kind).cover(name)) {
      return;
    }
    for (int race = 0; race < MAX_RACES; race++) {
      Seen seen = new Seen(witness.read(Seen.GROUP, kind.key(name)));
      if ((seen.text != null && seen.firstOpen() >= next)
          || witness.swap(
              Seen.GROUP, kind.key(name), seen.text, seen.closedBelow(next, step).text)) {
        return;
      }
    }
    throw keepsChanging();
  }

  /** Gives both ends a record that covers what either has. Says whether the store's did not. */
  boolean levelWorker(String group, String key) {
    boolean wasBehind = false;
    for (int race = 0; race < MAX_RACES; race++) {
      String theirText = witness.read(group, key);
      String ourText = store.read(group, key);
      WorkerRecord theirs = WorkerRecord.of(theirText);
      WorkerRecord ours = WorkerRecord.of(ourText);
      boolean isLevel;
      if (ours == null ? theirs == null : ours.covers(theirs)) {
        isLevel =
            ours == null
                || ourText.equals(theirText)
                || witness.swap(group, key, theirText, ourText);
      } else if (theirs.covers(ours)) {
        wasBehind = true;
        isLevel = store.swap(group, key, ourText, theirText);
      } else {
        wasBehind = true;
        String above = ours.aboveBoth(theirs, host.token()).text;
        isLevel =
            store.swap(group, key, ourText, above) && witness.swap(group, key, theirText, above);
      }
      if (isLevel) {
        return wasBehind;
      }
    }
    throw keepsChanging();
  }

  /** Copies what is known of the store as a whole between it and the witness's head. */
  void copyFacts() {
    String headText = witness.read(Pact.GROUP, Pact.ROLE);
    Json head = Json.record(headText);
    Json identity = Identity.read(store);
    if (head == null
        || identity == null
        || !head.object("identity").text("token").equals(identity.text("token"))) {
      return;
    }
    if (head.object("identity").has("region") && !identity.has("region")) {
      identity = Identity.fromCopy(head.object("identity"));
      Identity.restore(store, identity);
    }
    String home = store.read(META, StoreSource.WINDOWS);
    if (home == null && head.has("windows")) {
      home = head.text("windows");
      store.swap(META, StoreSource.WINDOWS, null, home);
    }
    Standing.update(store, standing -> standing.inheriting(head));
    // The store may have gone back since that update, and the witness must not follow it.
    Standing found = new Standing(store.read(META, Standing.KEY));
    Json merged = found.inheriting(head);
    Json standing = merged == null ? found.record : merged;
    Json copied = head.copy().put("identity", Identity.copy(identity)).put("windows", home);
    copied
        .put("recoveries", standing.fields.get("recoveries"))
        .put(Cutoffs.FIELD, standing.fields.get(Cutoffs.FIELD))
        .put("floor", standing.fields.get("floor"));
    copied.fields.values().removeIf(Objects::isNull);
    if (!copied.equals(head)) {
      witness.swap(Pact.GROUP, Pact.ROLE, headText, copied.toString());
    }
  }
}
