package dev.nivis;

import static dev.nivis.Words.quote;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * What the store keeps about one worker id. One process's lease of it is a <i>tenure</i>, whose IDs
 * hold times from its start up to its horizon. No ID at or past the current tenure's horizon has
 * been granted to anyone.
 */
final class WorkerRecord {
  /** How many past tenures a record keeps, for tracing an ID to its host. */
  private static final int HISTORY = 16;

  /** The text that a swap must present. */
  final String text;

  final Json record;
  final Json current;
  final long version;
  final long id;
  final long start;
  final long horizon;
  final boolean isReleased;

  private WorkerRecord(String text) {
    this.text = text;
    record = Json.record(text);
    current = record.object("current");
    version = record.number("version");
    id = current.number("id");
    start = current.number("start");
    horizon = current.number("horizon");
    isReleased = current.flag("released");
  }

  /** Null stays null. */
  static WorkerRecord of(String text) {
    return text == null ? null : new WorkerRecord(text);
  }

  static String group(String space) {
    return "workers/" + space;
  }

  /** A record, not yet {@link #rewritten}, that begins a new tenure after those of {@code old}. */
  static WorkerRecord succeeding(
      WorkerRecord old, long id, Json holder, long start, long windowMs, boolean isPinned) {
    List<Json> earlier = old == null ? new ArrayList<>() : old.tenures();
    int dropped = Math.max(0, earlier.size() - HISTORY);
    Json tenure = new Json().put("id", id).put("holder", holder).put("start", start);
    Json record =
        Json.record()
            .put("version", old == null ? 0 : old.version)
            .put("token", 0)
            .put("window_ms", windowMs)
            .put("pinned", isPinned)
            .put("current", tenure.put("horizon", start).put("released", false))
            .put("earlier", earlier.subList(dropped, earlier.size()))
            .put("forgotten", (old == null ? 0 : old.record.number("forgotten")) + dropped);
    return of(record.toString());
  }

  /** The next write of this tenure, in place of {@code found}. Its token makes its text unique. */
  WorkerRecord rewritten(WorkerRecord found, long token, long newHorizon, boolean releases) {
    Json tenure = current.copy().put("horizon", newHorizon).put("released", releases);
    long next = Math.max(version, found == null ? 0 : found.version) + 1;
    return of(
        record.copy().put("version", next).put("token", token).put("current", tenure).toString());
  }

  /** Whether a tenure held this tick, or one that the record has forgotten may have. */
  boolean mayHaveGranted(long tick) {
    List<Json> tenures = tenures();
    return (record.number("forgotten") > 0 && tick < tenures.get(0).number("start"))
        || tenures.stream().anyMatch(t -> t.number("start") <= tick && tick < t.number("horizon"));
  }

  /** Every tenure that it still lists, oldest first. */
  List<Json> tenures() {
    List<Json> tenures = record.objects("earlier");
    tenures.add(current);
    return tenures;
  }

  /** Its copy of the tenure that is current in {@code other}, if that is released. Else null. */
  Json ended(WorkerRecord other) {
    Stream<Json> released = tenures().stream().filter(tenure -> tenure.flag("released"));
    return released.filter(tenure -> tenure.number("id") == other.id).findAny().orElse(null);
  }

  /**
   * Whether this record may take the place of {@code other}, which may be null: it frees no tick
   * that may have been used, and grants none that another tenure was granted.
   */
  boolean covers(WorkerRecord other) {
    if (other == null || other.id == id) {
      return other == null || isReleased || (!other.isReleased && horizon >= other.horizon);
    }
    // A release is its holder's last word, whichever store has kept it.
    Json release = ended(other);
    return start >= (release == null ? other.horizon : release.number("horizon"));
  }

  /**
   * A record that covers two whose tenures overlap. Its tenure is nobody's, so neither can renew.
   */
  WorkerRecord aboveBoth(WorkerRecord other, long token) {
    long above = Math.max(horizon, other.horizon);
    WorkerRecord both =
        of(other.record.copy().put("earlier", other.tenures()).put("current", current).toString());
    WorkerRecord nobody =
        succeeding(
            both,
            token,
            other.current.object("holder"),
            above,
            record.number("window_ms"),
            record.flag("pinned"));
    return nobody.rewritten(this, token, above, true);
  }

  String holder() {
    Json holder = current.object("holder");
    return quote(holder.text("host")) + " (pid " + holder.number("pid") + ")";
  }
}
