package dev.nivis;

import static dev.nivis.NivisException.Code.NO_WORKER;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.time;

import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.logging.Level;

/**
 * Holds a worker id through its {@link WorkerRecord}.
 *
 * <ol>
 *   <li>A claim starts at or above the record's horizon, and every write is a compare-and-swap, so
 *       the grants of one worker id never overlap.
 *   <li>Only an acknowledged write extends a grant. What a read shows may not be durable, so after
 *       a lost reply the lease reads, and then writes again.
 *   <li>A horizon falls only in a release, and stays above the last ID.
 * </ol>
 */
final class StoreLease implements Lease {
  /** How often one call reads and writes again before it takes the store for unsteady. */
  private static final int MAX_RACES = 8;

  private final Watch watch;
  private final Store store;
  private final String space;
  private final WindowRules rules;
  private final Host host;
  private final Json holder;

  /** The first tick before any floor was added to it. */
  private final long firstTick;

  private WorkerSearch search;
  private long worker;

  /** Our latest write, acknowledged or not. It is null while there is no tenure. */
  private WorkerRecord ours;

  /** Our latest write that was acknowledged, or null. */
  private WorkerRecord acknowledged;

  /** What the next swap expects to find, if that is known. Otherwise it must be read first. */
  private WorkerRecord expected;

  private boolean isExpectedKnown;

  StoreLease(Watch watch, Recipe recipe, Host host, Json holder) {
    this.watch = watch;
    this.host = host;
    this.holder = holder;
    store = watch.store;
    space = recipe.space;
    rules = recipe.window;
    firstTick = rules.firstTick;
  }

  @Override
  public OptionalLong sourceTime() {
    return store.now();
  }

  @Override
  public Grant claim(long now, long firstUnused) {
    return watch.explaining(
        () -> {
          for (int race = 0; race < MAX_RACES; race++) {
            if (ours == null && !begin(now, firstUnused)) {
              return null;
            }
            Grant grant = hold(Math.max(ours.start, rules.tickOf(now)) + rules.windowMs);
            if (grant != null) {
              search = null;
              log(Level.INFO, "claimed, from " + time(grant.start));
              return grant;
            } else if (search != null) {
              search.lostRace();
            }
          }
          return null;
        });
  }

  /** Chooses a worker id, and drafts a tenure of it. */
  private boolean begin(long now, long firstUnused) {
    // In this order, no listing from after a loss gets past the check.
    Map<String, String> listing = store.list(WorkerRecord.group(space));
    watch.check();
    Standing standing = watch.known;
    watch.demandOpen(standing);
    long reachMs = rules.windowMs + rules.reachMs();
    // Any id that looks free could be one whose window the store has lost. Until a recovery has
    // said how far ahead IDs were, `above` is the only hint of that.
    long lost =
        Math.max(standing.lostWindowsBefore(), standing.isLost() ? firstTick : Standing.NEVER);
    if (now < lost + reachMs + rules.maxSkewMs) {
      throw NO_WORKER.error(
          "%s has lost writes, and the windows that it had granted last until %s; start this"
              + " generator after that",
          store.address(), time(lost + reachMs + rules.maxSkewMs));
    }
    // Until the floor, another store granted windows that this one knows nothing of.
    if (standing.record.has("floor")) {
      long reached = Math.max(standing.record.number("floor"), firstTick) + reachMs;
      firstUnused = Math.max(firstUnused, rules.tickOf(reached) + rules.tickMs);
    }
    search = search == null ? new WorkerSearch(rules, host) : search;
    if (!search.choose(listing, now, firstUnused)) {
      return false;
    }
    worker = search.worker;
    expected = search.found;
    isExpectedKnown = true;
    ours =
        WorkerRecord.succeeding(
            expected, host.token(), holder, search.start, rules.windowMs, rules.isPinned);
    return true;
  }

  @Override
  public Grant renew(long horizon) {
    return watch.explaining(() -> hold(horizon));
  }

  private Grant hold(long horizon) {
    boolean isHeld = watch.confirmed(() -> write(Math.max(horizon, ours.horizon), false));
    return isHeld ? new Grant(worker, ours.start, ours.horizon) : null;
  }

  @Override
  public void release(long firstUnused) {
    if (ours != null) {
      long granted = acknowledged == null ? ours.start : acknowledged.horizon;
      long horizon = Math.max(ours.start, Math.min(granted, firstUnused));
      if (watch.explaining(() -> write(horizon, true))) {
        log(Level.INFO, "released");
      }
      ours = acknowledged = null;
    }
  }

  /** Writes our tenure. Returns false, and forgets the tenure, if it is over. */
  private boolean write(long horizon, boolean releases) {
    String group = WorkerRecord.group(space);
    String key = Long.toString(worker);
    for (int race = 0; race < MAX_RACES; race++) {
      if (!isExpectedKnown) {
        expected = WorkerRecord.of(store.read(group, key));
        if (!isStillOurs(expected, releases, horizon)) {
          ours = acknowledged = null;
          return false;
        }
      }
      isExpectedKnown = false;
      watch.demandOpen(watch.known.closure(store) == null ? watch.known : watch.refresh());
      ours = ours.rewritten(expected, host.token(), horizon, releases);
      if (store.swap(group, key, expected == null ? null : expected.text, ours.text)) {
        expected = acknowledged = ours;
        isExpectedKnown = true;
        return true;
      }
    }
    throw UNAVAILABLE.error("the record of worker %d keeps changing; try again", worker);
  }

  /** Whether our tenure may be written over what a read found. */
  private boolean isStillOurs(WorkerRecord found, boolean releases, long horizon) {
    if (found != null && found.id == ours.id) {
      boolean isBehind =
          acknowledged != null
              && (found.version < acknowledged.version || found.horizon < acknowledged.horizon);
      return !found.isReleased && (!isBehind || fellBack());
    } else if (acknowledged == null || (releases && found != null && found.horizon >= horizon)) {
      return false;
    } else if (found == null || found.horizon <= ours.start || ours.ended(found) != null) {
      // A tenure that had ended before ours began can be current only if the store went back.
      return fellBack();
    }
    List<Json> tenures = found.tenures();
    for (int at = 1; at < tenures.size(); at++) {
      if (tenures.get(at - 1).number("id") == ours.id
          && tenures.get(at).number("start") >= acknowledged.horizon) {
        log(Level.WARNING, "lapsed, and now belongs to " + found.holder());
        return false;
      }
    }
    log(
        Level.SEVERE,
        "now belongs to "
            + found.holder()
            + ", and the store no longer shows that its grant is"
            + " clear of ours; audit this worker's IDs from "
            + time(found.start));
    return false;
  }

  private boolean fellBack() {
    log(Level.SEVERE, "the store lost acknowledged writes; writing its horizon back");
    return true;
  }

  private void log(Level level, String news) {
    Words.LOG.log(level, "worker " + worker + " of " + quote(space) + ": " + news);
  }
}
