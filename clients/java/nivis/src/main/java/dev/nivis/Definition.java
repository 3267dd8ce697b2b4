package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.Words.quote;

import java.time.MonthDay;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The settings that decide which IDs a generator makes. The first node records them in the store,
 * and a node that disagrees does not start. They are compared as recorded, so one that this library
 * cannot run can still be judged as a neighbour.
 */
final class Definition {
  /** The parts that only say how a number is written as text. */
  private static final List<String> TEXT_FORM =
      Arrays.asList(
          "prefix",
          "encoding",
          "width",
          "check_digit",
          "scramble.digits",
          "scramble key's fingerprint");

  final Map<String, String> parts = new TreeMap<>();

  static Definition of(Json record) {
    Definition definition = new Definition();
    Json parts = record.object("definition");
    parts.fields.keySet().forEach(key -> definition.put(key, parts.text(key)));
    return definition;
  }

  /** Adds the parts to a record, or to another object that holds a definition. */
  Json into(Json holder) {
    Json object = new Json();
    object.fields.putAll(parts);
    return holder.put("definition", object);
  }

  Definition put(String key, Object value) {
    parts.put(key, value.toString());
    return this;
  }

  String get(String key) {
    return parts.get(key);
  }

  boolean has(String key) {
    return parts.containsKey(key);
  }

  boolean isSerial() {
    return "serial".equals(get("kind"));
  }

  /** The space of the generator {@code name}, which has this definition. */
  String space(String name) {
    return parts.getOrDefault("space", name);
  }

  /** What is recorded for it as a member of another generator's space. */
  Definition joining(String space) {
    Definition joiner = new Definition();
    joiner.parts.putAll(parts);
    joiner.parts.remove("separate");
    return joiner.put("space", space);
  }

  /** Refuses a difference from what is recorded under the same name. */
  void agreeWith(Definition recorded) {
    boolean hasSameBits = bothHave("layout", recorded) && layout().hasSameBits(recorded.layout());
    String differences = differences(recorded, key -> hasSameBits && key.equals("layout"));
    if (!differences.isEmpty()) {
      throw CONFLICT.error(
          "its definition has changed, which could repeat or reorder IDs: %s; restore the stored"
              + " settings, or give the new ones a new generator name and keep their IDs apart"
              + " with `space`, `above` or another `pattern`",
          differences);
    }
  }

  /** Refuses to share the grants of {@code space} with the generator {@code name}. */
  void checkBeside(String space, String name, Definition other) {
    String differences = differences(other, key -> mayDifferInSpace(key, other));
    if (!differences.isEmpty()) {
      throw CONFLICT.error(
          "it cannot join the space %s, since a grant means something else to %s: %s; make these"
              + " agree, or remove `space` and keep their IDs in different tables",
          quote(space), quote(name), differences);
    }
    if (has("pattern") ? Outline.mayClash(pattern(), other.pattern()) : mayMisread(other)) {
      throw CONFLICT.error(
          "it cannot join the space %s, since it could print the same text as %s from another"
              + " value; use a `pattern` or a `prefix` that no old ID can begin with",
          quote(space), quote(name));
    }
  }

  /** Any part that is not named here must be equal, so that one added later is safe by default. */
  private boolean mayDifferInSpace(String key, Definition other) {
    switch (key) {
      case "kind":
        return bothHave("layout", other);
      case "layout":
        return bothHave(key, other) && layout().canShareWorkers(other.layout());
      case "pattern":
        return bothHave(key, other)
            && (isSerial() || pattern().tickMs() == other.pattern().tickMs());
      case "timezone":
      case "reset":
      case "year_starts":
        return isSerial();
      default:
        return key.matches("space|separate|shards") || TEXT_FORM.contains(key);
    }
  }

  /** Whether the text form of either could be taken for another plain number. */
  private boolean mayMisread(Definition other) {
    return Stream.of(this, other).anyMatch(Definition::looksLikeAnotherNumber);
  }

  private boolean looksLikeAnotherNumber() {
    boolean isPlain =
        parts.getOrDefault("encoding", "decimal").equals("decimal")
            && Stream.of("prefix", "check_digit", "scramble.digits").noneMatch(this::has);
    return !isPlain && parts.getOrDefault("prefix", "").matches("([1-9][0-9]*)?");
  }

  private String differences(Definition stored, Predicate<String> mayDiffer) {
    Set<String> keys = new TreeSet<>(parts.keySet());
    keys.addAll(stored.parts.keySet());
    return keys.stream()
        .filter(key -> !Objects.equals(get(key), stored.get(key)) && !mayDiffer.test(key))
        .map(key -> key + " is " + show(key) + " here but " + stored.show(key) + " in the store")
        .collect(Collectors.joining(", "));
  }

  private String show(String key) {
    return has(key) ? quote(get(key)) : "unset";
  }

  private boolean bothHave(String key, Definition other) {
    return has(key) && other.has(key);
  }

  private Layout layout() {
    return Layout.parse(get("layout"));
  }

  Pattern pattern() {
    MonthDay starts = Reset.parseYearStart(parts.getOrDefault("year_starts", "01-01"));
    Reset reset = has("reset") ? Reset.parse(get("reset")) : null;
    return new Pattern(get("pattern"), !isSerial(), dates -> new Periods(dates, starts, reset));
  }
}
