package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.OptionalLong;

/**
 * Takes ranges from one counter of a store.
 *
 * <p>Each counter in use has a <i>mark</i>: a record of a value that it has reached, and of whether
 * it was found below that. A mark outlives its counter, so one that was deleted is not mistaken for
 * a new one.
 *
 * <ol>
 *   <li>Every advance is guarded by the mark and the store's standing, as they were last read.
 *   <li>A range that starts below the highest value seen means that the counter has <i>fallen</i>.
 *       It and all others held are dropped, the mark stops every node, and the counter is not
 *       advanced again until an operator has raised it.
 * </ol>
 */
final class StoreCounter implements Counter {
  static final String MAKE_TAG =
      "make a tag with `nivis counter add`, with --start above any value that is already in use";

  /** The group that records the first spelling of each key of a serial. */
  static final String KEYS = "keys";

  static final String MARKS = "marks";

  /** After this long the counter is read again, to notice a changed step. */
  private static final long REREAD_MS = 60_000;

  private final Watch watch;
  private final Store store;
  private final Clocks clocks;
  private final RangeRules rules;
  private final Stride stride;
  private final Store.Kind kind;
  private final String name;
  private final Recipe recipe;

  /** For a serial, the date and the key that its numbers hold. */
  private final Decoded sample;

  private final Holder holder;

  /** Null when the counter must be read before the next advance. */
  private List<Store.Guard> guards;

  private Standing standing;
  private long readAt;
  private long step;

  /** An index that the stored counter has reached. */
  private long floor;

  /** The index at the end of the highest range known to have been granted, to any process. */
  private long seen;

  /** The value at the end of our latest range, or -1, and the latest recovery at that time. */
  private long grantedEnd = -1;

  private long grantedUnder;
  private boolean isFallen;
  private boolean hasOverrun;

  /** The raise that the mark last showed. It came before any later fall, so cannot end one. */
  private long oldRaise = -1;

  StoreCounter(Watch watch, Clocks clocks, Recipe recipe, String name, Holder holder) {
    this.watch = watch;
    this.clocks = clocks;
    this.recipe = recipe;
    // No pattern holds a blank, so the name of a separate counter differs from every stem.
    this.name = recipe.isSeparate ? "[" + recipe.space + "] " + name : name;
    sample = recipe.pattern == null ? null : recipe.pattern.split(recipe.pattern.print(name, 0));
    this.holder = holder;
    store = watch.store;
    standing = watch.known;
    rules = recipe.range;
    stride = rules.stride;
    step = rules.storedStep;
    kind = recipe.pattern == null ? Store.Kind.SEGMENT : Store.Kind.SERIAL;
    watch.notify(holder, kind.key(this.name));
  }

  @Override
  public long prepare() {
    if (guards == null || standing != watch.known || clocks.mono() - readAt >= REREAD_MS) {
      guards = null;
      guards = watch.explaining(() -> read(rules.creates));
      readAt = clocks.mono();
    }
    return Math.max(0, rules.endIndex() - Math.max(0, floor));
  }

  @Override
  public long step() {
    return step;
  }

  @Override
  public Range take(long count) {
    long by = count * stride.increment;
    OptionalLong sum;
    try {
      sum = watch.explaining(() -> store.advance(kind, name, by, guards));
    } catch (NivisException cause) {
      guards = null;
      // Others may have used some of the last values, so read how many are left, once.
      hasOverrun = cause.code() == EXHAUSTED && !hasOverrun;
      if (hasOverrun) {
        return null;
      }
      throw cause;
    }
    hasOverrun = false;
    if (!sum.isPresent()) {
      guards = null;
      watch.refresh();
      return null;
    }
    long end = sum.getAsLong();
    if (end - by < 0) {
      throw STORE.error(
          "it stood at %d, and IDs are never negative; run `nivis counter raise`", end - by);
    }
    grantedEnd = Math.max(grantedEnd, end);
    grantedUnder = watch.known.recoveredAt();
    long start = stride.index(end - by);
    if (start < seen) {
      fall();
      return null;
    }
    floor = seen = stride.index(end);
    return new Range(start, Math.max(start, Math.min(seen, rules.endIndex())));
  }

  private void fall() {
    guards = null;
    if (!isFallen) {
      isFallen = true;
      holder.drop();
    }
  }

  /** Makes sure that the counter can be advanced, and returns the guards for that. */
  private List<Store.Guard> read(boolean mayCreate) {
    demandUnpruned(watch.known);
    // In the other order, a raise between the two reads would look like another fall.
    String markText = store.read(MARKS, kind.key(name));
    Store.Row row = store.counter(kind, name);
    Json mark = Json.record(markText);
    if (mark != null && (mark.has("retired") || mark.number("seen", 0) == Long.MAX_VALUE)) {
      holder.end();
      throw RangeDriver.ended();
    }
    boolean isMarkedFallen = mark != null && mark.text("state").equals("fallen");
    if (!isMarkedFallen && grantedEnd >= 0 && (row == null || row.next < grantedEnd)) {
      watch.check();
    }
    if (kind == Store.Kind.SERIAL && row == null) {
      // A counter that is missing may have been pruned.
      watch.refresh();
    }
    row = afterLoss(row, mark == null && (row != null || grantedEnd >= 0));
    if (mark == null && row != null) {
      markAsUsed(row);
      markText = store.read(MARKS, kind.key(name));
      row = store.counter(kind, name);
      mark = Json.record(markText);
    }
    // A witness brings back any counter that has granted, so this one was lost only a moment ago.
    if (row == null && (mark != null || seen > 0) && watch.hasWitness()) {
      throw UNAVAILABLE.error("the store changed while it was being read; try again");
    }
    judge(mark, row);
    if (isFallen) {
      throw report(markText, row == null && grantedEnd < 0 && !isMarkedFallen);
    } else if (row == null && mayCreate) {
      store.create(kind, name, rules.start, rules.storedStep);
      watchSpelling();
      return read(false);
    } else if (row == null) {
      throw rules.creates
          ? UNAVAILABLE.error("it was made a moment ago, and is missing; try again")
          : NOT_FOUND.error("it is not in the store; %s", MAKE_TAG);
    }
    step = row.step;
    floor = Math.max(seen, stride.index(row.next));
    return Arrays.asList(standing.guard(), new Store.Guard(MARKS, kind.key(name), markText));
  }

  private void demandUnpruned(Standing now) {
    if (kind == Store.Kind.SERIAL) {
      new Cutoffs(now.record).demandOpen(name);
    }
  }

  /** Records the first spelling of a serial's key, and warns of one that differs only in case. */
  private void watchSpelling() {
    String key = sample == null || recipe.keys != null ? null : sample.key();
    if (key != null && key.matches(".*[A-Za-z].*")) {
      String folded = recipe.space + ":" + key.toLowerCase(Locale.ROOT);
      String first = store.writeOnce(KEYS, folded, Json.record().put("key", key)).text("key");
      if (!first.equals(key)) {
        Words.LOG.warning(
            "key "
                + quote(key)
                + " differs only in case from "
                + quote(first)
                + ", so each counts from the start, and a column that ignores case holds their"
                + " numbers equal; list the right ones in `keys`");
      }
    }
  }

  /**
   * Obeys the standing. A counter that the store has lost is first brought up to our last range.
   */
  private Store.Row afterLoss(Store.Row row, boolean isUnmarked) {
    // The guard makes it safe to go by an old standing, except for a counter without a mark.
    Standing now = watch.known;
    if (isUnmarked || now.isLost() || now.closure(store) != null) {
      now = watch.refresh();
    }
    watch.demandOpen(now);
    demandUnpruned(now);
    // A fall is explained by the loss. If the recovery does not mend it, it is found again.
    isFallen &= !now.isLost() && now.recoveredAt() <= standing.recoveredAt();
    standing = now;
    boolean wasLost =
        row == null
            ? isUnmarked && (now.isLost() || now.recoveredAt() > grantedUnder)
            : now.isLost() && row.next < grantedEnd;
    if (wasLost && grantedEnd >= 0) {
      if (kind == Store.Kind.SEGMENT) {
        Orderings.restore(store, kind, name, rules);
      }
      store.restore(kind, name, grantedEnd, step);
      row = store.counter(kind, name);
    }
    if (now.isLost()) {
      throw now.loss(store);
    }
    return row;
  }

  /** Gives a counter its first mark, after the margin that a recovery left for it. */
  private void markAsUsed(Store.Row row) {
    long margin =
        standing.unknownMargin(kind, sample == null ? Standing.NEVER : recipe.firstUse(sample));
    long next = row.next + Math.min(margin, Long.MAX_VALUE - Math.max(0, row.next));
    if (margin > 0) {
      store.raise(kind, name, next);
    } else if (store instanceof WitnessedStore && row.next == rules.start) {
      // Its maker may have died before it told the witness, which then could not bring it back.
      ((WitnessedStore) store).vouchFor(kind, name, row);
    }
    // After a loss, a counter comes back only as far as its witness knows, so a mark must not vouch
    // for more.
    long to = margin == 0 && watch.hasWitness() ? 0 : next;
    store.writeOnce(MARKS, kind.key(name), Json.record().put("state", "raised").put("to", to));
  }

  private void judge(Json mark, Store.Row row) {
    if (mark != null && mark.text("state").equals("fallen")) {
      seen = Math.max(seen, stride.index(mark.number("seen")));
      oldRaise = -1;
      fall();
    } else if (mark != null && mark.text("state").equals("raised")) {
      long to = stride.index(mark.number("to"));
      isFallen &= !(to != oldRaise && to >= seen && row != null && stride.index(row.next) >= to);
      seen = Math.max(seen, to);
      oldRaise = isFallen ? oldRaise : to;
    } else if (mark != null) {
      throw CONFLICT.error(
          "its mark has the state %s, which the Java library cannot honour; upgrade it",
          quote(mark.text("state")));
    }
    if (row == null && (mark != null || seen > 0)) {
      fall();
    }
  }

  /** Marks the counter as fallen, unless the mark has changed since it was read. */
  private NivisException report(String markText, boolean isGoneUnseen) {
    // If more than this counter fell, other nodes should learn that first.
    watch.check();
    if (watch.known.isLost()) {
      return watch.known.loss(store);
    } else if (isGoneUnseen) {
      return CONFLICT.error(
          "it has been in use and has vanished from %s, which does not know how far it had come;"
              + " raise it well above the highest ID in use with `nivis counter raise`",
          store.address());
    }
    Json old = Json.record(markText);
    long reached =
        Math.max(stride.past(seen), old == null ? 0 : old.number("seen", old.number("to", 0)));
    String fallen = Json.record().put("state", "fallen").put("seen", reached).toString();
    if (!fallen.equals(markText)) {
      store.swap(MARKS, kind.key(name), markText, fallen);
    }
    // The mark has been replaced, so any raise that it shows from now on is a new one.
    oldRaise = -1;
    return CONFLICT.error(
        "it fell or vanished in %s after values below %d were granted, and would repeat them; other"
            + " nodes may have gone higher, so raise it well above the highest ID in use, and to at"
            + " least %d, with `nivis counter raise`",
        store.address(), reached, reached);
  }
}
