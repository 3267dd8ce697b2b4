package dev.nivis;

import dev.nivis.Counter.Range;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The values of a counter that a witness refuses. Nodes take ranges from the store in one order,
 * and reach the witness in another, so the <i>hole</i> that a late range will fill stays open for a
 * while.
 */
final class Seen {
  static final String GROUP = "seen";

  /** With more intervals than this, the oldest hole between them is closed. */
  private static final int MAX_INTERVALS = 64;

  /** The text that a swap must present, or null if the witness has no such record. */
  final String text;

  /** The counter's step, for making it again. It is 0 if that is not known. */
  final long step;

  /** Every value below this is refused, whether or not it was granted. */
  private final long closed;

  /** What was granted from there on, in order. No two of them touch. */
  private final List<Range> granted = new ArrayList<>();

  Seen(String text) {
    this.text = text;
    Json record = text == null ? new Json().put("closed", 0) : Json.record(text);
    closed = record.number("closed");
    step = record.number("step", 0);
    for (Object item : record.list("granted")) {
      List<?> ends = Json.cast(item, List.class, "granted");
      if (ends.size() != 2) {
        throw Json.damaged("an interval lacks its two ends");
      }
      Json interval = new Json().put("start", ends.get(0)).put("end", ends.get(1));
      granted.add(new Range(interval.number("start"), interval.number("end")));
    }
  }

  private static Seen of(long closed, List<Range> granted, long step) {
    List<List<Long>> pairs = new ArrayList<>();
    granted.forEach(range -> pairs.add(Arrays.asList(range.start, range.end)));
    return new Seen(
        Json.record().put("closed", closed).put("granted", pairs).put("step", step).toString());
  }

  /** The end of all that it refuses. The store's counter has been there. */
  long top() {
    return granted.isEmpty() ? closed : granted.get(granted.size() - 1).end;
  }

  /** The first value that it would grant. */
  long firstOpen() {
    return !granted.isEmpty() && granted.get(0).start <= closed ? granted.get(0).end : closed;
  }

  boolean overlaps(long start, long end) {
    return granted.stream().anyMatch(old -> old.start < end && start < old.end);
  }

  /** Itself with a range granted, or null if it refuses any of that. */
  Seen with(long start, long end) {
    if (start < closed || overlaps(start, end)) {
      return null;
    }
    Range added = new Range(start, end);
    List<Range> all = new ArrayList<>();
    for (Range old : granted) {
      if (old.end == start || old.start == end) {
        added = new Range(Math.min(added.start, old.start), Math.max(added.end, old.end));
      } else {
        all.add(old);
      }
    }
    all.add(added);
    all.sort(Comparator.comparingLong(range -> range.start));
    return of(all.size() > MAX_INTERVALS ? all.remove(0).end : closed, all, step);
  }

  /** Itself, refusing every value below {@code next} as well. */
  Seen closedBelow(long next, long newStep) {
    long floor = Math.max(closed, next);
    Stream<Range> above = granted.stream().filter(range -> range.end > floor);
    return of(
        floor,
        above.map(r -> new Range(Math.max(r.start, floor), r.end)).collect(Collectors.toList()),
        newStep);
  }
}
