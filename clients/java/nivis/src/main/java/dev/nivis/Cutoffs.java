package dev.nivis;

import static dev.nivis.NivisException.Code.INVALID_INPUT;

import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.Collections;
import java.util.List;

/**
 * What a store or a witness keeps of the periods that were pruned, in place of their counters. Each
 * cutoff closes, for good, the periods of one pattern that end before a day.
 */
final class Cutoffs {
  /** Where a standing and a witness's head list them. */
  static final String FIELD = "cutoffs";

  private static final String BEFORE = "before";

  private final List<Json> all;

  /** Those of a standing or a head, which may be null. */
  Cutoffs(Json record) {
    all = record == null ? Collections.emptyList() : record.objects(FIELD);
  }

  /** Those of both records, with the latest for each pattern. */
  static List<Json> join(Json ours, Json theirs) {
    List<Json> joined = ours.objects(FIELD);
    for (Json cutoff : theirs.objects(FIELD)) {
      int at = 0;
      while (at < joined.size()
          && !joined.get(at).copy().put(BEFORE, cutoff.text(BEFORE)).equals(cutoff)) {
        at++;
      }
      if (at == joined.size()) {
        joined.add(cutoff);
      } else if (joined.get(at).text(BEFORE).compareTo(cutoff.text(BEFORE)) < 0) {
        joined.set(at, cutoff);
      }
    }
    return joined;
  }

  /** Whether the serial counter {@code name} is closed. */
  boolean cover(String name) {
    return all.stream().anyMatch(cutoff -> covers(cutoff, name));
  }

  void demandOpen(String name) {
    for (Json cutoff : all) {
      if (covers(cutoff, name)) {
        throw INVALID_INPUT.error(
            "its period was pruned, and is closed for good; use a date from %s on",
            cutoff.text(BEFORE));
      }
    }
  }

  private static boolean covers(Json cutoff, String name) {
    String prefix = cutoff.has("prefix") ? cutoff.text("prefix") : "";
    if (!name.startsWith(prefix)) {
      return false;
    }
    Definition definition = new Definition().put("kind", "serial");
    cutoff.fields.keySet().forEach(key -> definition.put(key, cutoff.text(key)));
    Pattern pattern = definition.pattern();
    String stem = name.substring(prefix.length());
    if (!Outline.hasStem(pattern, stem)) {
      return false;
    }
    LocalDateTime start =
        pattern.periods.start(pattern.datesIn(pattern.split(pattern.print(stem, 0))));
    return start != null
        && !pattern.periods.end(start.toLocalDate()).isAfter(LocalDate.parse(cutoff.text(BEFORE)));
  }
}
