package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.span;

import java.math.BigInteger;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Reads {@link Settings} by type, and refuses the keys that nobody read. */
final class Section {
  private static final List<String> UNITS = Arrays.asList("ms", "s", "m", "h", "d");
  private static final long[] UNIT_MS = {1, 1000, 60_000, 3_600_000, 86_400_000};

  private final Map<String, Object> values;
  private final Set<String> known = new TreeSet<>();

  Section(Settings settings) {
    values = settings.values;
  }

  boolean has(String key) {
    known.add(key);
    return values.containsKey(key);
  }

  /** What {@code parser} makes of the key's text. Its errors are given the key's name. */
  <T> T parsed(String key, T absent, Function<String, T> parser) {
    if (!has(key)) {
      return absent;
    }
    Object value = values.get(key);
    try {
      return parser.apply(value.toString());
    } catch (NivisException problem) {
      throw CONFIG.error("%s: %s", key, problem.getMessage());
    }
  }

  String text(String key, String absent) {
    return parsed(key, absent, text -> text);
  }

  long integer(String key, long absent, long low, long high) {
    return parsed(key, absent, text -> integer(text, low, high));
  }

  static long integer(String text, long low, long high) {
    if (text.matches("-?[0-9]{1,19}") && new BigInteger(text).bitLength() < 64) {
      long value = Long.parseLong(text);
      if (low <= value && value <= high) {
        return value;
      }
    }
    throw CONFIG.error("%s does not fit; use a whole number from %d to %d", quote(text), low, high);
  }

  /** One of {@code choices}, of which the first is the default. */
  String choice(String key, String... choices) {
    String text = text(key, choices[0]);
    if (!Arrays.asList(choices).contains(text)) {
      throw CONFIG.error(
          "%s: the Java library cannot honour %s; use %s",
          key, quote(text), String.join(" or ", choices));
    }
    return text;
  }

  long durationMs(String key, long absent, long leastMs) {
    long ms = parsed(key, absent, Section::durationMs);
    if (ms < leastMs && has(key)) {
      throw CONFIG.error("%s: %s is too short; use at least %s", key, span(ms), span(leastMs));
    }
    return ms;
  }

  /** Reads {@code 500ms}, or the {@code PT0.5S} that a {@link Duration} prints. */
  private static long durationMs(String text) {
    String unit = text.replaceFirst("^[0-9]{1,10} *", "");
    if (text.equals("0")) {
      return 0;
    } else if (!unit.equals(text) && UNITS.contains(unit)) {
      return Long.parseLong(text.replaceAll("[^0-9]", "")) * UNIT_MS[UNITS.indexOf(unit)];
    } else if (text.matches("PT([0-9]{1,9}H)?([0-9]{1,9}M)?([0-9]{1,9}(\\.[0-9]{1,3})?S)?(?<!T)")) {
      return Duration.parse(text).toMillis();
    }
    throw CONFIG.error(
        "%s is not a duration; write a whole number and one of ms, s, m, h or d, like \"60s\"",
        quote(text));
  }

  /** A collection, or text with commas. It is null if the key is absent. */
  List<String> list(String key) {
    if (!has(key)) {
      return null;
    }
    Object value = values.get(key);
    Stream<?> items =
        value instanceof List
            ? ((List<?>) value).stream()
            : Arrays.stream(value.toString().split(","));
    return items.map(item -> String.valueOf(item).trim()).collect(Collectors.toList());
  }

  void finish() {
    for (String key : values.keySet()) {
      if (!known.contains(key)) {
        throw CONFIG.error(
            "the Java library cannot honour the setting %s; for this kind it knows %s; correct the"
                + " key, or take these IDs from a nivis server",
            quote(key), String.join(", ", known));
      }
    }
  }
}
