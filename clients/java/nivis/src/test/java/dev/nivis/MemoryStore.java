package dev.nivis;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.TreeMap;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;

/** A store in memory, which can be copied and put back. */
final class MemoryStore implements Store {
  private final String address;
  private final LongSupplier clock;
  private Map<String, Map<String, String>> records = new TreeMap<>();
  private Map<String, Row> counters = new TreeMap<>();

  MemoryStore(String address, LongSupplier clock) {
    this.address = address;
    this.clock = clock;
  }

  /** Returns what puts the store back to how it is now. */
  Runnable backup() {
    Map<String, Map<String, String>> oldRecords = copy(records);
    Map<String, Row> oldCounters = new TreeMap<>(counters);
    return () -> {
      records = copy(oldRecords);
      counters = new TreeMap<>(oldCounters);
    };
  }

  private static Map<String, Map<String, String>> copy(Map<String, Map<String, String>> groups) {
    Map<String, Map<String, String>> copy = new TreeMap<>(groups);
    copy.replaceAll((name, group) -> new TreeMap<>(group));
    return copy;
  }

  private Map<String, String> group(String name) {
    return records.computeIfAbsent(name, absent -> new TreeMap<>());
  }

  @Override
  public String address() {
    return address;
  }

  @Override
  public OptionalLong now() {
    return OptionalLong.of(clock.getAsLong());
  }

  @Override
  public void raiseFormat() {}

  @Override
  public String read(String group, String key) {
    return group(group).get(key);
  }

  @Override
  public Map<String, String> list(String group) {
    return new TreeMap<>(group(group));
  }

  @Override
  public boolean swap(String group, String key, String expected, String text) {
    return expected == null
        ? group(group).putIfAbsent(key, text) == null
        : group(group).replace(key, expected, text);
  }

  @Override
  public Row counter(Kind kind, String name) {
    return counters.get(kind.key(name));
  }

  @Override
  public Map<String, Row> counters(Kind kind) {
    String prefix = kind.key("");
    return counters.keySet().stream()
        .filter(key -> key.startsWith(prefix))
        .collect(Collectors.toMap(key -> key.substring(prefix.length()), counters::get));
  }

  @Override
  public boolean hasCounters() {
    return !counters.isEmpty();
  }

  @Override
  public void create(Kind kind, String name, long start, long step) {
    counters.putIfAbsent(kind.key(name), new Row(start, step));
  }

  @Override
  public void raise(Kind kind, String name, long next) {
    counters.computeIfPresent(
        kind.key(name), (key, row) -> new Row(Math.max(row.next, next), row.step));
  }

  @Override
  public OptionalLong advance(Kind kind, String name, long by, List<Guard> guards) {
    Row row = counter(kind, name);
    if (row == null
        || guards.stream()
            .anyMatch(guard -> !Objects.equals(guard.text, read(guard.group, guard.key)))) {
      return OptionalLong.empty();
    }
    raise(kind, name, row.next + by);
    return OptionalLong.of(row.next + by);
  }
}
