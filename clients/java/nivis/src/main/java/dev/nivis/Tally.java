package dev.nivis;

import static dev.nivis.Standing.META;

import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Notices that a store or its witness has lost writes, and has the two levelled.
 *
 * <p>A <i>beat</i> raises a number in the store, then in the witness, and then notes in the store
 * that the witness has it. An end whose number is below what the other knows of it has gone back.
 * The numbers are raised again only after a levelling, so one that is cut off is begun again by the
 * next node.
 */
final class Tally {
  static final long BEAT_MS = 2000;

  /** A loss can be too short for the numbers to show, so the two are also levelled this often. */
  private static final long LEVEL_EVERY_MS = 3_600_000;

  /** A grant may have been under way at a loss, so they are levelled again this long after one. */
  private static final long LEVEL_AGAIN_MS = 60_000;

  private static final String KEY = "tally";
  private static final String GROUP = "tallies";

  /** Both numbers at one moment. Each end is judged by what was known before it was read. */
  private final class Look {
    final String ours;
    String theirs;
    final boolean hasStoreLost;
    final boolean hasWitnessLost;

    Look() {
      long known = reached;
      theirs = witness.read(GROUP, Pact.ROLE);
      ours = store.read(META, KEY);
      hasStoreLost = get(ours, "beat") < Math.max(known, get(theirs, "beat"));
      if (get(theirs, "beat") < get(ours, "witnessed")) {
        theirs = witness.read(GROUP, Pact.ROLE);
      }
      hasWitnessLost = get(theirs, "beat") < Math.max(known, get(ours, "witnessed"));
    }
  }

  private final Store store;
  private final Store witness;
  private final Pact pact;
  private final Leveller leveller;
  private final Host host;
  private final AtomicBoolean isAlarmed = new AtomicBoolean();

  /** A beat that both ends have had. It shows a loss even if they go back together. */
  private volatile long reached;

  // Only the thread that tends uses the rest.
  private long lastLooked = -1;
  private long levelAt;

  /** Whether a loss is mended but for the ledgers, and so waits for the Rust program. */
  private boolean isLeftOpen;

  /** The second half of a levelling, which waits for the next turn. */
  private Runnable pending;

  Tally(Store store, Store witness, Pact pact, Leveller leveller, Host host) {
    this.pact = pact;
    this.store = store;
    this.witness = witness;
    this.leveller = leveller;
    this.host = host;
    levelAt = host.clocks.mono() + BEAT_MS;
  }

  private static long get(String tally, String field) {
    return tally == null ? 0 : Json.record(tally).number(field);
  }

  private static String text(long beat, long witnessed) {
    return Json.record().put("beat", beat).put("witnessed", witnessed).toString();
  }

  /** Whether both ends have lost writes that this process saw them hold. */
  boolean haveBothLost() {
    Look look = new Look();
    return look.hasStoreLost && look.hasWitnessLost;
  }

  /** Forgets what the ends have held, once the store has been marked for its loss. */
  void startAfresh() {
    reached = 0;
  }

  /** Mends the end that has lost writes, if one has, and beats unless another node just has. */
  void tend() {
    Runnable rest = pending;
    pending = null;
    if (rest != null) {
      rest.run();
      return;
    }
    Look look = new Look();
    if (look.hasStoreLost != look.hasWitnessLost) {
      if (isLeftOpen && host.clocks.mono() < levelAt) {
        return;
      }
      String end = look.hasStoreLost ? "store" : "witness";
      pact.agree();
      sound(end);
      Runnable closeHoles = leveller.level();
      pending = () -> finish(look, end, closeHoles);
    } else if (!look.hasStoreLost) {
      isAlarmed.set(false);
      isLeftOpen = false;
      reached = Math.max(reached, get(look.ours, "witnessed"));
      boolean isStill = lastLooked < 0 || lastLooked == get(look.ours, "beat");
      lastLooked = get(look.ours, "beat");
      if (isStill) {
        beat(look);
      }
      if (host.clocks.mono() >= levelAt) {
        pact.agree();
        pending = leveller.level();
        levelAt = host.clocks.mono() + LEVEL_EVERY_MS;
      }
    }
  }

  private void finish(Look look, String end, Runnable closeHoles) {
    closeHoles.run();
    levelAt = host.clocks.mono() + LEVEL_AGAIN_MS;
    Json loss = new Json().put("at", host.clocks.wall()).put("end", end);
    witness.update(Pact.GROUP, Pact.ROLE, head -> head == null ? null : head.put("lost", loss));
    // A beat says that the two are level. Both may have gone back between the reads of the look.
    if (haveBothLost()) {
      return;
    }
    isLeftOpen = leveller.hasLedgers();
    if (isLeftOpen) {
      Words.LOG.severe(
          store.address()
              + " and its witness are not level yet, as only the nivis program mends ledgers;"
              + " run `nivis store sync`, unless a server is running");
      return;
    }
    beat(look);
    isAlarmed.set(false);
    Words.LOG.warning(store.address() + " and its witness are level again");
  }

  private void beat(Look look) {
    long beat = Math.max(reached, Math.max(get(look.ours, "beat"), get(look.theirs, "beat"))) + 1;
    String begun = text(beat, get(look.ours, "witnessed"));
    if (store.swap(META, KEY, look.ours, begun)
        && witness.swap(GROUP, Pact.ROLE, look.theirs, text(beat, 0))) {
      reached = lastLooked = beat;
      store.swap(META, KEY, begun, text(beat, beat));
    }
  }

  /**
   * Reports that a counter or a worker id had to be mended. The store is made to look as if it had
   * gone back, so that some node levels the rest even if this one ends. A beat that is under way
   * puts the store one ahead, so the witness gains two.
   */
  void alarm() {
    try {
      if (sound("store")) {
        witness.update(
            GROUP,
            Pact.ROLE,
            old -> Json.record(text((old == null ? 0 : old.number("beat")) + 2, 0)));
      }
    } catch (NivisException cause) {
      Words.LOG.warning(
          "run `nivis store sync`, as the loss was not recorded: " + cause.getMessage());
    }
  }

  private boolean sound(String end) {
    boolean isNews = !isAlarmed.getAndSet(true);
    if (isNews) {
      Words.LOG.severe(
          "the "
              + end
              + " "
              + (end.equals("store") ? store : witness).address()
              + " has lost writes, as after a restore or a failover; no ID repeats, and it is being"
              + " mended from the other, which must lose nothing until both are level");
    }
    return isNews;
  }
}
