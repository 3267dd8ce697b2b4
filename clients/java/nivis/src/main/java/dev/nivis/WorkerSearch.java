package dev.nivis;

import static dev.nivis.NivisException.Code.NO_WORKER;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.time;

import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.Predicate;

/** Finds a worker id to claim. One search lasts until a claim succeeds. */
final class WorkerSearch {
  /** The longest wait for a worker id, however long the window. */
  private static final long MAX_PATIENCE_MS = 120_000;

  private static final int NAMED_HOLDERS = 8;

  private final WindowRules rules;
  private final Host host;
  private final long since;
  private int lostRaces;

  /** For a pinned id, the record as last seen, and when it was first seen like that. */
  private String watched;

  private long watchedAt;
  private boolean isPinnedIdInUse;

  /** The id that {@link #choose} found, its record if it has one, and where a claim must start. */
  long worker;

  WorkerRecord found;
  long start;

  WorkerSearch(WindowRules rules, Host host) {
    this.rules = rules;
    this.host = host;
    since = host.clocks.mono();
  }

  void lostRace() {
    lostRaces++;
  }

  /** Returns false if no id is free yet, and throws once waiting is no longer reasonable. */
  boolean choose(Map<String, String> texts, long now, long firstUnused) {
    Map<Long, WorkerRecord> listing = allowed(texts);
    // `above` can put a generator ahead of the clock. It must then accept horizons that are ahead
    // too, or at each start it would pass over the ids that it released itself.
    long aheadMs = Math.max(0, firstUnused - now - rules.reachMs());
    // Waiting out a short tick keeps IDs rising across a restart. A long one is not worth it.
    long reachMs = rules.maxLeadMs + Math.min(rules.tickMs, 1000) + 2 * aheadMs;
    Predicate<WorkerRecord> isFree =
        record -> record.horizon <= now + (record.isReleased ? reachMs : 0);
    worker =
        rules.isPinned ? choosePinned(listing.get(rules.low), now) : chooseFree(listing, isFree);
    if (worker < 0) {
      long patienceMs =
          rules.isPinned
              ? MAX_PATIENCE_MS
              : Math.min(MAX_PATIENCE_MS, rules.windowMs + rules.reachMs());
      boolean isHopeless =
          listing.values().stream()
              .allMatch(r -> r.isReleased && r.horizon > now + patienceMs + reachMs);
      if (isPinnedIdInUse || isHopeless || host.clocks.mono() - since >= patienceMs) {
        throw noneFree(listing);
      }
      return false;
    }
    // Start above the horizon of every free id. Processes that run one after another then give
    // rising IDs, even when a lower worker id has come free in between.
    long ended =
        listing.values().stream().filter(isFree).mapToLong(r -> r.horizon).reduce(now, Math::max);
    start = Math.max(rules.tickOf(ended), firstUnused);
    found = listing.get(worker);
    if (found != null) {
      start = Math.max(start, rules.tickOf(found.horizon + rules.tickMs - 1));
    }
    return true;
  }

  private Map<Long, WorkerRecord> allowed(Map<String, String> texts) {
    Map<Long, WorkerRecord> listing = new TreeMap<>();
    for (Map.Entry<String, String> entry : texts.entrySet()) {
      if (!entry.getKey().matches("[0-9]{1,18}")) {
        throw STORE.error(
            "the worker record %s is no worker id; give it its number back, or remove it",
            quote(entry.getKey()));
      }
      long id = Long.parseLong(entry.getKey());
      if (rules.low <= id && id <= rules.high) {
        listing.put(id, WorkerRecord.of(entry.getValue()));
      }
    }
    return listing;
  }

  /** The lowest free id, by preference one that nobody has pinned, or -1. */
  private long chooseFree(Map<Long, WorkerRecord> listing, Predicate<WorkerRecord> isFree) {
    // Nodes that start together spread out, so that a race costs each few writes.
    long skip = lostRaces < 2 ? 0 : host.token() % (1 << Math.min(lostRaces - 1, 10));
    long chosen = -1;
    long oncePinned = -1;
    for (long id = rules.low; id <= rules.high && skip >= 0; id++) {
      WorkerRecord record = listing.get(id);
      if (record == null || (isFree.test(record) && !record.record.flag("pinned"))) {
        chosen = id;
        skip--;
      } else if (oncePinned < 0 && isFree.test(record)) {
        oncePinned = id;
      }
    }
    return chosen < 0 ? oncePinned : chosen;
  }

  /** A pinned id is taken over once its holder has let a whole window pass without a write. */
  private long choosePinned(WorkerRecord record, long now) {
    if (record == null || record.isReleased || record.horizon + rules.maxSkewMs <= now) {
      return rules.low;
    } else if (!record.text.equals(watched)) {
      isPinnedIdInUse = watched != null;
      watched = record.text;
      watchedAt = host.clocks.mono();
    }
    return host.clocks.mono() - watchedAt >= record.record.number("window_ms") ? rules.low : -1;
  }

  private NivisException noneFree(Map<Long, WorkerRecord> listing) {
    StringJoiner holders = new StringJoiner(", ");
    listing.entrySet().stream()
        .limit(NAMED_HOLDERS)
        .forEach(
            e ->
                holders.add(
                    e.getKey()
                        + " is held by "
                        + e.getValue().holder()
                        + " until "
                        + time(e.getValue().horizon)));
    return NO_WORKER.error(
        "no worker id from %d to %d is free: %s%s; stop a holder, or allow other ids that no other"
            + " store or system uses",
        rules.low, rules.high, holders, listing.size() > NAMED_HOLDERS ? ", and more" : "");
  }
}
