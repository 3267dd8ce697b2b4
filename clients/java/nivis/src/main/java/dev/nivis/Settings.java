package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.Words.quote;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/**
 * The settings of one generator, under the keys that its table has in a nivis configuration file.
 * They are immutable, and are checked by {@link Nivis.Builder#open()}.
 *
 * <pre>{@code
 * Settings.kind("serial").set("pattern", "INV-{yyyy}-{seq:6}").set("timezone", "Europe/London")
 * }</pre>
 */
public final class Settings {
  final Map<String, Object> values;

  Settings(Map<String, ?> values) {
    this.values = Collections.unmodifiableMap(new TreeMap<>(values));
  }

  /**
   * Returns the default settings of a kind.
   *
   * @param kind {@code snowflake}, {@code gene}, {@code order}, {@code segment} or {@code serial}
   */
  public static Settings kind(String kind) {
    return recorded().set("kind", kind);
  }

  /**
   * Returns settings that follow the definition which the store has recorded under the generator's
   * name. Add to them what a store does not record, such as {@code worker_range} or {@code above}.
   */
  public static Settings recorded() {
    return new Settings(Collections.emptyMap());
  }

  /**
   * Returns these settings with one more.
   *
   * @param key a key of the configuration file, such as {@code layout} or {@code max_step}
   * @param value text, a number or a boolean; or a {@code Duration}, {@code Instant}, {@code
   *     ZoneId}, {@code Layout} or {@code Collection} where the key takes such a thing
   */
  public Settings set(String key, Object value) {
    if (key == null || value == null) {
      throw CONFIG.error("the setting %s has no value; give one, or leave it out", quote(key));
    }
    Map<String, Object> more = new TreeMap<>(values);
    if (value instanceof Layout) {
      Layout layout = (Layout) value;
      more.put("epoch", layout.epochMs);
      more.put("tick", layout.tickMs + "ms");
    }
    more.put(key, value instanceof Collection ? new ArrayList<>((Collection<?>) value) : value);
    return new Settings(more);
  }

  @Override
  public String toString() {
    return values.toString();
  }
}
