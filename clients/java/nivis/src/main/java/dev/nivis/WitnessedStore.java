package dev.nivis;

import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Standing.META;
import static dev.nivis.Words.span;

import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * A store and its witness, seen as one store. Whatever grants a value, or decides what one means,
 * is written to the store and then to the witness, and counts only when both have acknowledged it.
 * Each judges by what it holds itself, so either may forget anything while the other does not.
 */
final class WitnessedStore implements Store {
  /** How many ranges in a row the witness may refuse before the caller is told. */
  private static final int MAX_REFUSALS = 4;

  /** One grant must not span a loss of the store, a levelling, and a later loss of the witness. */
  private static final long LONGEST_GRANT_MS = 30_000;

  final Pact pact;
  final Tally tally;
  private final Store store;
  private final Store witness;
  private final Leveller leveller;
  private final Clocks clocks;

  WitnessedStore(Store store, Store witness, Host host, String storeId) {
    this.store = store;
    this.witness = witness;
    clocks = host.clocks;
    leveller = new Leveller(store, witness, host);
    pact = new Pact(store, witness, leveller, host, storeId);
    tally = new Tally(store, witness, pact, leveller, host);
  }

  private static boolean isKeptInBoth(String group) {
    return group.equals(Definitions.GROUP)
        || group.equals(Orderings.GROUP)
        || group.equals(StoreCounter.MARKS);
  }

  @Override
  public String read(String group, String key) {
    // What lacks a record may be another store altogether, so the two must agree before it gets
    // one.
    return isKeptInBoth(group) ? leveller.mirror(group, key, pact::agree) : store.read(group, key);
  }

  @Override
  public boolean swap(String group, String key, String expected, String text) {
    if (group.startsWith(WorkerRecord.group(""))) {
      WorkerRecord record = WorkerRecord.of(text);
      return record.isReleased
          ? release(group, key, expected, record)
          : inTime(() -> hold(group, key, expected, record));
    } else if (!store.swap(group, key, expected, text)) {
      return false;
    } else if (group.equals(META)
        && (key.equals(Identity.KEY) || key.equals(StoreSource.WINDOWS))) {
      leveller.copyFacts();
    }
    return !isKeptInBoth(group) || text.equals(read(group, key));
  }

  /** If the witness refuses, the store is given its record, where the lease then finds it. */
  private boolean hold(String group, String key, String expected, WorkerRecord record) {
    // Asking first keeps a claim that will be refused from disturbing the true holder.
    String found = witness.read(group, key);
    if (record.covers(WorkerRecord.of(found))) {
      if (!store.swap(group, key, expected, record.text)) {
        return false;
      } else if (offer(group, key, found, record)) {
        return true;
      }
    }
    if (leveller.levelWorker(group, key)) {
      tally.alarm();
    }
    return false;
  }

  private boolean release(String group, String key, String expected, WorkerRecord record) {
    boolean isWritten = store.swap(group, key, expected, record.text);
    try {
      if (isWritten) {
        offer(group, key, witness.read(group, key), record);
      }
    } catch (NivisException cause) {
      // A release grants nothing, and the next claim tells the witness of one that it missed.
      Words.LOG.fine("the witness missed a release: " + cause.getMessage());
    }
    return isWritten;
  }

  /** Says whether the witness took {@code record}. It was last seen to hold {@code found}. */
  private boolean offer(String group, String key, String found, WorkerRecord record) {
    for (int race = 0; race < Leveller.MAX_RACES; race++) {
      if (!record.covers(WorkerRecord.of(found))) {
        return false;
      } else if (witness.swap(group, key, found, record.text)) {
        return true;
      }
      found = witness.read(group, key);
    }
    throw Leveller.keepsChanging();
  }

  /** The guards must include the standing, so that no range is taken under another witness. */
  @Override
  public OptionalLong advance(Kind kind, String name, long by, List<Guard> guards) {
    Stream<Guard> standing = guards.stream().filter(guard -> guard.group.equals(META));
    String named =
        standing
            .map(guard -> new Standing(guard.text))
            .findAny()
            .map(Standing::witness)
            .orElse(null);
    if (!pact.token().equals(named) && !pact.agree().equals(named)) {
      return OptionalLong.empty();
    }
    return inTime(() -> take(kind, name, by, guards));
  }

  private <T> T inTime(Supplier<T> grant) {
    long began = clocks.mono();
    T outcome = grant.get();
    if (clocks.mono() - began > LONGEST_GRANT_MS) {
      throw UNAVAILABLE.error(
          "a grant took over %s, and was dropped; try again", span(LONGEST_GRANT_MS));
    }
    return outcome;
  }

  private OptionalLong take(Kind kind, String name, long by, List<Guard> guards) {
    String key = kind.key(name);
    for (int refusals = 0; refusals < MAX_REFUSALS; refusals++) {
      // The witness is read first, so that its outage uses up no values, and order survives a loss.
      Seen seen = seen(key);
      OptionalLong sum = store.advance(kind, name, by, guards);
      // A range below what was known before it was taken may fit a hole, but would not rise.
      if (!sum.isPresent()
          || (sum.getAsLong() - by >= seen.top()
              && add(kind, name, seen, sum.getAsLong() - by, sum.getAsLong()))) {
        return sum;
      } else if (sum.getAsLong() - by < seen.top()) {
        tally.alarm();
      }
      counter(kind, name);
    }
    throw UNAVAILABLE.error("the witness keeps refusing what the store grants; try again");
  }

  private Seen seen(String key) {
    return new Seen(witness.read(Seen.GROUP, key));
  }

  /** Says whether the witness granted the range. */
  private boolean add(Kind kind, String name, Seen seen, long start, long end) {
    String key = kind.key(name);
    for (int race = 0; race < Leveller.MAX_RACES; race++) {
      // The witness forgets a pruned period, and the store may have gone back to before that.
      leveller.cutoffs(kind).demandOpen(name);
      Seen added = seen.with(start, end);
      if (added == null) {
        // Without an overlap, the range only came so late that its hole had been closed.
        if (seen.overlaps(start, end)) {
          tally.alarm();
        }
        return false;
      } else if (witness.swap(Seen.GROUP, key, seen.text, added.text)) {

        return true;
      }
      seen = seen(key);
    }
    throw Leveller.keepsChanging();
  }

  /** A counter that is below the witness is first raised above all that the witness refuses. */
  @Override
  public Row counter(Kind kind, String name) {
    Seen seen = seen(kind.key(name));
    Row row = store.counter(kind, name);
    if (!Leveller.isBehind(row, seen)) {
      return row;
    }
    // What lacks a counter may be another store altogether.
    pact.agree();
    leveller.restore(kind, name, seen);
    tally.alarm();
    return store.counter(kind, name);
  }

  @Override
  public void create(Kind kind, String name, long start, long step) {
    if (counter(kind, name) == null) {
      store.create(kind, name, start, step);
      closeBelow(kind, name, start);
    }
  }

  @Override
  public void raise(Kind kind, String name, long next) {
    store.raise(kind, name, next);
    closeBelow(kind, name, next);
  }

  /** Makes the witness know a counter as it was read, even if the store has lost it since. */
  void vouchFor(Kind kind, String name, Row row) {
    leveller.close(kind, name, row.next, row.step);
  }

  private void closeBelow(Kind kind, String name, long next) {
    Row row = counter(kind, name);
    if (row != null) {
      leveller.close(kind, name, Math.min(next, row.next), row.step);
    }
  }

  @Override
  public Map<String, String> list(String group) {
    return store.list(group);
  }

  @Override
  public Map<String, Row> counters(Kind kind) {
    return store.counters(kind);
  }

  @Override
  public boolean hasCounters() {
    return store.hasCounters();
  }

  @Override
  public String address() {
    return store.address();
  }

  @Override
  public OptionalLong now() {
    return store.now();
  }

  @Override
  public void raiseFormat() {
    store.raiseFormat();
  }
}
