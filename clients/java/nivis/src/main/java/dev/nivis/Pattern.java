package dev.nivis;

import static dev.nivis.NivisException.Code.CLOCK;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.quote;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * The pattern of an order number or a serial, such as <code>FP{yyyy}{MM}{dd}-{key}-{seq:6}</code>.
 *
 * <ol>
 *   <li>At most one field varies in width, so a text splits into its fields in only one way.
 *   <li>An order pattern has a fixed width, a worker, and every date field from the year down to
 *       its finest, so two IDs never share a text.
 *   <li>A value that does not fit its field is refused: nothing is cut, and nothing grows.
 * </ol>
 */
final class Pattern {
  static final String ORDER = "{yy}{MM}{dd}{HH}{mm}{ss}{SSS}{worker:2}{key:4}{seq:4}";
  static final String SERIAL = "{yyyy}{DDD}{dd}{HH}{seq:8}";
  static final int MAX_KEY_LENGTH = 32;
  static final int MAX_SEQUENCE_DIGITS = 19;

  /** A field, or the literal text between two. */
  static final class Part {
    /** The field's token, or null for literal text. */
    String name;

    String literal;
    DateField date;

    /** In characters, or 0 if it varies. */
    int width;

    boolean is(String field) {
      return field.equals(name);
    }
  }

  final List<Part> parts = new ArrayList<>();
  final boolean isOrder;
  final Periods periods;
  final Set<DateField> dates = EnumSet.noneOf(DateField.class);
  private final String source;
  private final Map<String, Part> fields = new HashMap<>();

  /** The finest date field, or null if there is none. */
  private DateField finest;

  /** A pattern with the periods that it implies. */
  Pattern(String source, boolean isOrder) {
    this(source, isOrder, dates -> new Periods(dates, Reset.JANUARY, null));
  }

  Pattern(String source, boolean isOrder, Function<Set<DateField>, Periods> periodsOf) {
    this.source = source;
    this.isOrder = isOrder;
    int bytes = 0;
    for (String piece : source.split("(?=\\{)|(?<=\\})(?!$)", -1)) {
      Part part = piece.matches("\\{.*\\}") ? field(piece) : literal(piece);
      parts.add(part);
      int widest = part.is("key") ? MAX_KEY_LENGTH : MAX_SEQUENCE_DIGITS;
      bytes +=
          part.name == null ? piece.getBytes(UTF_8).length : part.width > 0 ? part.width : widest;
    }
    int most = isOrder ? 48 : 96;
    long varying = fields.values().stream().filter(part -> part.width == 0).count();
    demand(bytes <= most, "a number can reach " + bytes + " bytes; shorten it to " + most);
    demand(has("seq"), "without a sequence the numbers would repeat; add one, such as {seq:4}");
    demand(varying <= (isOrder ? 0 : 1), "too many fields vary in width; give a width, such as :4");
    demand(has("worker") == isOrder, "an order number needs a {worker:2}, and a serial has none");
    if (isOrder) {
      demand(
          dates.stream().noneMatch(DateField::isForSerialsOnly),
          "an order number has no fiscal year, quarter or week; use the kind serial");
      demand(
          hasWholeDate() && tickMs() > 0,
          "an order number needs every date field from the year down to its finest, and down to"
              + " the day at least; add those that are missing");
      demand(width("seq") <= 9, "an order number's sequence has at most 9 digits; narrow it");
    }
    demand(
        !has("mm") || has("MM") || has("HH") || dates.stream().allMatch(DateField::isTimeOfDay),
        "{mm} is the minute, and there is no hour; the month is {MM}");
    // Around New Year, a week belongs to another year than some of its days do.
    demand(
        has("ww") || !has("GGGG"),
        "{GGGG} is the year of the week {ww}, and there is no week; the year is {yyyy}");
    demand(
        !has("ww") || !(has("yyyy") || has("yy")) || has("GGGG") || has("MM") || has("DDD"),
        "the last days of December can lie in week 01; use {GGGG} for the year");
    periods = periodsOf.apply(dates);
  }

  private Part literal(String text) {
    demand(!text.contains("{") && !text.contains("}"), "a brace has no partner; add or remove one");
    demand(
        !text.matches("(?s).*[\\p{Z}\\p{Cc}\\p{Cf}].*"),
        "a blank or invisible character gets lost in copying; use - or _");
    Part part = new Part();
    part.literal = text;
    part.width = text.length();
    return part;
  }

  private Part field(String piece) {
    String[] token = piece.substring(1, piece.length() - 1).split(":", 2);
    Part part = new Part();
    part.name = token[0];
    part.date = DateField.of(piece.substring(1, piece.length() - 1));
    demand(
        part.date != null || piece.matches("\\{(worker:[1-6]|(key|seq)(:([1-9]|1[0-8]))?)\\}"),
        "the Java library cannot honour the token "
            + quote(piece)
            + "; it knows {yyyy} {yy} {MM} {dd} {DDD} {HH} {mm} {ss} {S} {SS} {SSS} {worker:1..6}"
            + " {FY} {fy} {FY+1} {fy+1} {Q} {GGGG} {ww} {key} {key:1..18} {seq} {seq:1..18}");
    boolean isRepeated = part.date != null && dates.stream().anyMatch(part.date::repeats);
    demand(fields.put(part.name, part) == null && !isRepeated, piece + " comes twice; remove one");
    if (part.date != null) {
      part.width = part.date.width;
      dates.add(part.date);
      finest = finest == null || part.date.depth > finest.depth ? part.date : finest;
    } else if (token.length > 1) {
      part.width = Integer.parseInt(token[1]);
    }
    return part;
  }

  private void demand(boolean isRight, String problem) {
    if (!isRight) {
      throw CONFIG.error("in %s, %s", quote(source), problem);
    }
  }

  boolean has(String field) {
    return fields.containsKey(field);
  }

  private boolean hasDepth(int depth) {
    return dates.stream().anyMatch(date -> date.depth == depth);
  }

  private boolean hasWholeDate() {
    return finest != null
        && IntStream.range(0, finest.depth).allMatch(at -> hasDepth(at) || (at == 1 && has("DDD")));
  }

  /** The digits of a field; 0 if it is absent or varies. */
  int width(String field) {
    return has(field) ? fields.get(field).width : 0;
  }

  /** How many values a field holds; for one that varies, as many as a store can count. */
  long capacity(String field) {
    long count = 1;
    for (int digit = 0; digit < width(field); digit++) {
      count *= 10;
    }
    return count == 1 ? Long.MAX_VALUE : count;
  }

  /** The length of the finest date field; 0 if that is over a day, or there is none. */
  long tickMs() {
    return finest == null ? 0 : finest.lengthMs;
  }

  /** Checks a caller's key, and returns it without padding. Null stands for no key. */
  String checkKey(String key) {
    if (has("key") != (key != null)) {
      throw key == null
          ? INVALID_INPUT.error("the pattern %s needs a key; pass one, or set default_key", source)
          : INVALID_INPUT.error(
              "key %s would be ignored, since the pattern %s has no {key}; pass none",
              quote(key), source);
    }
    if (key == null) {
      return null;
    }
    int width = width("key");
    boolean fits = !key.isEmpty() && key.length() <= (width > 0 ? width : MAX_KEY_LENGTH);
    for (int at = 0; fits && at < key.length(); at++) {
      fits = (width > 0 ? Outline.DIGITS : Outline.KEY).indexOf(key.charAt(at)) >= 0;
    }
    if (!fits) {
      throw INVALID_INPUT.error(
          "key %s does not fit; use %s",
          quote(key),
          width > 0
              ? "a whole number from 0 to " + (capacity("key") - 1)
              : "1 to " + MAX_KEY_LENGTH + " of A-Z, a-z, 0-9, - and _");
    }
    return width > 0 ? Long.toString(Long.parseLong(key)) : key;
  }

  /**
   * The text with all but its sequence filled in, and <code>{}</code> in that place. If {@code
   * local} is null, the date fields are zeros.
   */
  String stem(LocalDateTime local, long worker, String checkedKey) {
    if (local != null && (local.getYear() < 0 || local.getYear() > 9999)) {
      throw CLOCK.error("the clock reads %s, whose year cannot be printed; set it right", local);
    }
    StringBuilder text = new StringBuilder(source.length());
    for (Part part : parts) {
      if (part.name == null || part.is("seq")) {
        text.append(part.name == null ? part.literal : "{}");
      } else if (part.is("key")) {
        pad(text, checkedKey, part.width);
      } else if (part.date == null) {
        pad(text, Long.toString(worker), part.width);
      } else {
        long value = local == null ? 0 : part.date.valueAt(local, periods.yearStarts);
        pad(text, Long.toString(value), part.width);
      }
    }
    return text.toString();
  }

  /** Puts a sequence, which must fit, into a stem. */
  String print(String stem, long sequence) {
    int at = stem.indexOf('{');
    StringBuilder text = new StringBuilder(stem.length() + MAX_SEQUENCE_DIGITS).append(stem, 0, at);
    pad(text, Long.toString(sequence), width("seq"));
    return text.append(stem, at + 2, stem.length()).toString();
  }

  private static void pad(StringBuilder text, String value, int width) {
    for (int length = value.length(); length < width; length++) {
      text.append('0');
    }
    text.append(value);
  }

  Decoded decode(String text, ZoneId zone) {
    Decoded bare = split(text);
    Map<DateField, Long> values = datesIn(bare);
    LocalDateTime local = periods.firstWith(values, null);
    match(text, local != null, "no such date or time exists");
    Instant time = periods.isWhole(values, local) ? local.atZone(zone).toInstant() : null;
    return new Decoded(time, bare.worker(), bare.sequence(), bare.key(), bare.fields());
  }

  Map<DateField, Long> datesIn(Decoded number) {
    Map<DateField, Long> values = new EnumMap<>(DateField.class);
    dates.forEach(date -> values.put(date, number.fields().get(date.token)));
    return values;
  }

  /** The fields of a number, without a time. Its date need not exist. */
  Decoded split(String text) {
    int spare = text.length() - parts.stream().mapToInt(part -> part.width).sum();
    boolean varies = parts.stream().anyMatch(part -> part.width == 0);
    match(text, varies ? spare > 0 : spare == 0, "its length is wrong");
    Map<String, Long> numbers = new LinkedHashMap<>();
    String key = null;
    int at = 0;
    for (Part part : parts) {
      String where = " at position " + (at + 1);
      String piece = text.substring(at, at + (part.width > 0 ? part.width : spare));
      at += piece.length();
      if (part.name == null) {
        match(text, piece.equals(part.literal), "expected " + quote(part.literal) + where);
      } else if (part.is("key")) {
        key = checkKey(piece);
      } else {
        boolean isNumber = piece.matches(part.width > 0 ? "[0-9]+" : "0|[1-9][0-9]{0,18}");
        match(
            text, isNumber && new BigInteger(piece).bitLength() < 64, "expected a number" + where);
        numbers.put(part.name, Long.parseLong(piece));
      }
    }
    return new Decoded(null, numbers.getOrDefault("worker", 0L), numbers.get("seq"), key, numbers);
  }

  private void match(String text, boolean isRight, String problem) {
    if (!isRight) {
      throw INVALID_INPUT.error("%s does not match the pattern %s: %s", quote(text), this, problem);
    }
  }

  @Override
  public String toString() {
    return source;
  }
}
