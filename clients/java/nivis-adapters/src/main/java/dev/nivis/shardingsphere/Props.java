package dev.nivis.shardingsphere;

import java.util.Arrays;
import java.util.Map;

/** The {@code props} of an algorithm. ShardingSphere itself would ignore a misspelt one. */
final class Props {
  private final Map<Object, Object> values;

  Props(Map<Object, Object> values, String... known) {
    this.values = values;
    for (Object key : values.keySet()) {
      if (!Arrays.asList(known).contains(String.valueOf(key))) {
        throw error("has no property `" + key + "`; it knows " + String.join(", ", known));
      }
    }
  }

  /** A property's value. If {@code absent} is null, it must be there. */
  String text(String key, String absent) {
    Object value = values.getOrDefault(key, absent);
    if (value == null) {
      throw error("needs the property `" + key + "`; add it under `props`");
    }
    return value.toString();
  }

  long count(String key, String absent) {
    String text = text(key, absent);
    if (!text.matches("[1-9][0-9]{0,8}")) {
      throw error("has `" + key + ": " + text + "`; use a whole number from 1 to 999999999");
    }
    return Long.parseLong(text);
  }

  static IllegalArgumentException error(String problem) {
    return new IllegalArgumentException("the ShardingSphere algorithm NIVIS " + problem);
  }
}
