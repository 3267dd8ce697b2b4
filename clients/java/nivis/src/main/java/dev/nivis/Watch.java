package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Standing.META;
import static dev.nivis.Words.quote;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * Watches a store for lost writes, marks it if it has lost any, and knows its {@link Standing}.
 *
 * <p>Two things prove a loss: the store's {@link Identity} is gone or another, or this process's
 * {@link Pulse} has gone back. A counter that falls proves nothing about the others, since someone
 * may have edited it. It only prompts a check.
 *
 * <p>With a witness, the {@link Tally} takes the place of both, and a loss is mended rather than
 * marked, unless both ends have lost writes together.
 */
final class Watch {
  /** A process that ends sooner than this never writes a pulse. */
  static final long FIRST_BEAT_MS = 1000;

  private static final long BEAT_MS = 5000;

  final Store store;
  private final Host host;

  /** The same store if it has a witness, and otherwise null. */
  private final WitnessedStore pair;

  /** Each with the key of its counter. */
  private final Map<Counter.Holder, String> holders = new WeakHashMap<>();

  /** The standing's {@code notices} when the holders last heard which counters are retired. */
  private volatile long heeded;

  /** The standing as last read. */
  volatile Standing known;

  /** The identity as last read. */
  volatile Json identity;

  // The lock on this object guards the rest.
  private Pulse pulse;

  /** When the latest recovery ended, as of the last check that found nothing lost. */
  private long recoveredAt;

  /** The move that filled the store, as text. */
  private String arrival;

  /** A loss that is proved, and not yet marked in the store. */
  private boolean isUnreported;

  /** Gives the store an identity and a standing if it has none. */
  Watch(Store store, Host host, Region region) {
    this.store = store;
    this.host = host;
    pair = store instanceof WitnessedStore ? (WitnessedStore) store : null;
    known = new Standing(store.read(META, Standing.KEY));
    demandOpen(known);
    if (pair == null) {
      Identity.establish(store, host);
    } else {
      // Only agreeing gives this store an identity. A new one would part it from its witness for
      // good.
      pair.pact.agree();
      pair.tally.tend();
    }
    identity = Identity.admit(store, region);
    store.writeOnce(META, Standing.KEY, Json.record());
    known = new Standing(store.read(META, Standing.KEY));
    pulse = new Pulse(store, host);
    heeded = known.record.number("notices", 0);
    recoveredAt = known.recoveredAt();
    arrival = Json.print(known.record.fields.get("arrival"));
  }

  boolean hasWitness() {
    return pair != null;
  }

  /** Refuses to grant under this standing, unless it lets this node. */
  void demandOpen(Standing standing) {
    standing.demandOpen(store);
    if (standing.witness() != null && pair == null) {
      throw CONFLICT.error(
          "%s has a witness, %s, which must grant every value too; pass its DataSource to"
              + " witness()",
          store.address(), quote(standing.record.object("witness").text("at")));
    }
  }

  /**
   * Makes a write that counts only if the standing afterwards still lets this node grant, and names
   * the same witness. One that was added meanwhile may not have learnt of the write.
   */
  boolean confirmed(BooleanSupplier write) {
    String witness = pair == null ? null : pair.pact.token();
    if (!write.getAsBoolean()) {
      return false;
    }
    Standing after = refresh();
    demandOpen(after);
    if (!Objects.equals(witness, after.witness())) {
      pair.pact.agree();
      throw UNAVAILABLE.error("the witness of %s changed a moment ago; try again", store.address());
    }
    return true;
  }

  /**
   * Tells {@code holder} whenever the store is found marked or recovered, or the counter with this
   * key retired. It is held weakly.
   */
  void notify(Counter.Holder holder, String key) {
    synchronized (holders) {
      holders.put(holder, key);
    }
  }

  private Map<Counter.Holder, String> alive() {
    synchronized (holders) {
      return new HashMap<>(holders);
    }
  }

  private void heedNotices() {
    long notices = known.record.number("notices", 0);
    if (notices != heeded) {
      Set<String> retired = store.list("retired").keySet();
      Map<Counter.Holder, String> alive = alive();
      alive.values().retainAll(retired);
      alive.keySet().forEach(Counter.Holder::end);
      heeded = notices;
    }
  }

  /** Reads the standing again. If the record has gone, that prompts a check. */
  synchronized Standing refresh() {
    if (read().text == null) {
      check();
    }
    return known;
  }

  /** Runs {@code work}. If the store refuses it because it has moved, the error says where to. */
  <T> T explaining(Supplier<T> work) {
    try {
      return work.get();
    } catch (NivisException cause) {
      if (cause.code() == STORE) {
        read().demandOpen(store);
      }
      throw cause;
    }
  }

  /** Looks now for proof that the store has lost writes, and marks it if there is any. */
  void check() {
    examine(false);
  }

  /** Writes the pulse, and returns the milliseconds until the next beat. */
  long beat() {
    try {
      examine(true);
      heedNotices();
      if (pair != null && known.closure(store) == null) {
        pair.tally.tend();
      }
    } catch (NivisException cause) {
      // Generators report a store that is down.
      Words.LOG.fine("the pulse was not written: " + cause.getMessage());
    }
    return pair == null ? BEAT_MS : Tally.BEAT_MS;
  }

  private synchronized void examine(boolean isBeat) {
    Standing before = read();
    if (before.closure(store) != null) {
      return;
    }
    if (pair == null) {
      lookForLoss(before, isBeat);
    } else if (!isUnreported) {
      isUnreported = pair.tally.haveBothLost();
      if (!isUnreported && !pair.pact.token().equals(before.witness())) {
        pair.pact.agree();
        read();
      }
    }
    if (isUnreported) {
      mark();
    } else if (before.text == null) {
      store.writeOnce(META, Standing.KEY, Json.record());
      read();
    }
    recoveredAt = known.recoveredAt();
  }

  private void lookForLoss(Standing before, boolean isBeat) {
    // A store that was moved here, under the same address, has left its pulses behind.
    String arrived = Json.print(before.record.fields.get("arrival"));
    if (before.record.has("arrival") && !arrived.equals(arrival)) {
      pulse = new Pulse(store, host);
      arrival = arrived;
    }
    // A beat relies on its pulse, which would have gone with the identity.
    if (!(isBeat && pulse.hasBegun()) || before.text == null) {
      isUnreported |= hasLostIdentity();
    }
    if ((isBeat || pulse.hasBegun()) && !isUnreported) {
      isUnreported = pulse.beat();
    }
  }

  private boolean hasLostIdentity() {
    Json found = Identity.read(store);
    if (found == null) {
      try {
        // As with a pulse, only a write proves that a read was not merely behind.
        return store.swap(META, Identity.KEY, null, identity.toString());
      } catch (NivisException unknown) {
        return true;
      }
    }
    boolean lacksRegion = identity.has("region") && !found.has("region");
    boolean isOther = !found.text("token").equals(identity.text("token"));
    identity = lacksRegion ? identity.copy().put("token", found.text("token")) : found;
    return isOther || lacksRegion;
  }

  private void mark() {
    long now = store.now().orElse(host.clocks.wall());
    Standing.update(
        store,
        standing -> {
          long lost = Math.max(now, standing.record.number("lost", now));
          // A process that was cut off may learn of a loss only after it has been recovered from.
          return standing.recoveredAt() > recoveredAt ? null : standing.record.put("lost", lost);
        });
    if (pair != null) {
      pair.tally.startAfresh();
    }
    Identity.restore(store, identity);
    pulse = new Pulse(store, host);
    isUnreported = false;
    read();
  }

  /** Reads the standing, and has all ranges dropped if the store is newly marked or recovered. */
  private synchronized Standing read() {
    Standing earlier = known;
    // A seal is final, whatever answers at this address later.
    String text = earlier.record.has("seal") ? earlier.text : store.read(META, Standing.KEY);
    if (Objects.equals(text, earlier.text)) {
      return earlier;
    }
    Standing found = new Standing(text);
    known = found;
    boolean isNewlyLost = found.isLost() && !earlier.isLost();
    if (isNewlyLost) {
      Words.LOG.severe(found.loss(store).getMessage());
    }
    // A recovery can begin and end between two readings, so its mark may never be seen.
    if (isNewlyLost || found.recoveredAt() > earlier.recoveredAt()) {
      alive().keySet().forEach(Counter.Holder::drop);
    }
    return found;
  }
}
