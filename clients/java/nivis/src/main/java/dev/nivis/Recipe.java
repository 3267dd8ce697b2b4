package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.quote;

import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.zone.ZoneOffsetTransition;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.Collectors;

/** A generator's checked settings. Making one touches no store and claims nothing. */
final class Recipe {
  /** Each is also a built-in generator of that name. */
  static final List<String> KINDS =
      Arrays.asList("snowflake", "gene", "order", "segment", "serial");

  final String name;
  final String kind;

  /** The generator whose grants it shares, which is itself unless {@code space} names another. */
  final String space;

  /** What is recorded for it, apart from its space. */
  final Definition definition = new Definition();

  /** Exactly one of these two is set. */
  WindowRules window;

  RangeRules range;

  /** What a server lent as it started. It is null if its grants come straight from a store. */
  Loan loan;

  Layout layout;

  /** The number of shards of a gene, or 0 if the gene is the key's low bits. */
  long shards;

  /** The ID that all of its own must exceed, or -1. */
  long above = -1;

  Pattern pattern;
  ZoneId zone;
  String defaultKey;

  /** The keys that a serial allows, or null for any. */
  Set<String> keys;

  DateLimits dateLimits;

  /** Whether the serials of its space have counters of their own. */
  boolean isSeparate;

  Recipe(String name, Settings settings) {
    Section section = new Section(settings);
    this.name = name;
    kind = section.choice("kind", KINDS.toArray(new String[0]));
    space = section.parsed("space", name, Recipe::checkName);
    definition.put("kind", kind);
    if (kind.equals("segment")) {
      range = new RangeRules(section, false, Long.MAX_VALUE);
    } else if (kind.equals("serial")) {
      readSerial(section);
    } else if (kind.equals("order")) {
      readOrder(section);
    } else {
      readPacked(section, kind.equals("gene"));
    }
    section.finish();
  }

  /** Refuses a name that some store would treat differently from the others. */
  static String checkName(String name) {
    if (name == null || !name.matches("(?!\\p{Z})[^\\p{Cc}\\p{Cs}]{1,128}(?<!\\p{Z})")) {
      throw INVALID_INPUT.error(
          "the name %s does not fit; use 1 to 128 characters, with no control character and no"
              + " blank at either end",
          quote(name));
    }
    return name;
  }

  boolean joins() {
    return !space.equals(name);
  }

  private void readPacked(Section section, boolean isGene) {
    Layout named =
        section.parsed("layout", Layout.parse(isGene ? "gene" : "twitter"), Layout::parse);
    layout =
        named
            .withEpoch(section.parsed("epoch", named.epoch(), Recipe::parseEpoch))
            .withTick(Duration.ofMillis(section.durationMs("tick", named.tickMs, 1)));
    if (Layout.DECODE_ONLY.contains(section.text("layout", "").trim().toLowerCase(Locale.ROOT))) {
      throw CONFIG.error("layout: this preset is for decoding only; choose another");
    } else if (layout.sequenceMask == 0
        || Long.compareUnsigned(layout.sequenceMask, layout.timeMask) > 0) {
      throw CONFIG.error(
          "layout: %s needs a sequence below its time, like \"sequence:12\"", layout);
    } else if ((layout.workerMask | layout.geneMask) < 0) {
      throw CONFIG.error("layout: %s would give negative IDs; narrow it to 63 bits", layout);
    } else if (isGene ? (layout.geneMask & 1) == 0 : layout.geneMask != 0) {
      throw CONFIG.error(
          "layout: %s does not suit the kind %s; a gene's layout ends with a field like \"gene:7\","
              + " and no other has one",
          layout, kind);
    }
    definition.put("layout", layout).put("epoch", layout.epochMs).put("tick", layout.tickMs + "ms");
    if (isGene && section.has("shards")) {
      shards = section.integer("shards", 0, 1, layout.geneMask + 1);
      definition.put("shards", shards);
    }
    long workers = 1L << Long.bitCount(layout.workerMask);
    long sequences = 1L << Long.bitCount(layout.sequenceMask);
    long end = layout.end().toEpochMilli();
    window = new WindowRules(layout.epochMs, layout.tickMs, end, workers, sequences);
    long datacenters = layout.masks.getOrDefault("datacenter", 0L);
    boolean leadsWorkerId = datacenters > (layout.workerMask & ~datacenters);
    // `worker` fills its own field, so pinning one without a datacenter means datacenter 0.
    if (leadsWorkerId && (section.has("datacenter") || section.has("worker"))) {
      long size = workers >> Long.bitCount(datacenters);
      window.low = section.integer("datacenter", 0, 0, workers / size - 1) * size;
      window.high = window.low + size - 1;
    }
    window.read(section);
    section.parsed("above", null, id -> startAbove(Section.integer(id, 0, Long.MAX_VALUE)));
  }

  private Void startAbove(long id) {
    above = id;
    window.firstTick = layout.decode(id).time().toEpochMilli() + layout.tickMs;
    if (!layout.sortsByTime() || window.firstTick >= window.end) {
      throw CONFIG.error("%s cannot keep its IDs above %d; check it, or the layout", layout, id);
    }
    return null;
  }

  /** Keeps a built-in generator to the worker ids of {@code other}, and above its {@code above}. */
  void fenceLike(Recipe other) {
    if (layout != null && other.layout != null && layout.workerMask == other.layout.workerMask) {
      window.low = other.window.low;
      window.high = other.window.high;
      window.isPinned = other.window.isPinned;
      window.windowMs = window.isPinned ? 5000 : window.windowMs;
      if (other.above >= 0) {
        startAbove(other.above);
      }
    }
  }

  private static Instant parseEpoch(String text) {
    if (text.matches("[1-9][0-9]{8,9}")) {
      throw CONFIG.error("%s looks like Unix seconds; write %s000", text, text);
    }
    try {
      return text.matches("[0-9]{1,18}")
          ? Instant.ofEpochMilli(Long.parseLong(text))
          : OffsetDateTime.parse(text).toInstant();
    } catch (DateTimeException e) {
      throw CONFIG.error(
          "%s is not an instant; write Unix milliseconds, or a time with an offset, like"
              + " \"2024-01-01T00:00:00Z\"",
          quote(text));
    }
  }

  private void readOrder(Section section) {
    readPattern(section, true);
    // A fixed offset, so that new zone data can never bring a local time round again.
    ZoneOffsetTransition change = zone.getRules().nextTransition(Instant.now());
    if (change != null) {
      throw CONFIG.error(
          "timezone: the clocks of %s change at %s, so a local time could be printed twice; use a"
              + " fixed offset, such as \"%s\"",
          zone, change.getInstant(), zone.getRules().getStandardOffset(change.getInstant()));
    }
    zone = zone.getRules().getOffset(Instant.now());
    definition.put("timezone", zoneName());
    defaultKey = section.parsed("default_key", pattern.has("key") ? "0" : null, pattern::checkKey);
    long end = newYear(pattern.has("yy") ? 2100 : 9999);
    long workers = pattern.capacity("worker");
    window =
        new WindowRules(newYear(2000), pattern.tickMs(), end, workers, pattern.capacity("seq"));
    window.read(section);
    // With a long tick, people notice a number that is dated early or starts in the middle.
    if (window.tickMs > 1000) {
      window.startsAtRandom &= section.has("sequence_start");
      window.maxLeadMs = section.has("max_lead") ? window.maxLeadMs : 0;
    }
  }

  private long newYear(int year) {
    return LocalDate.of(year, 1, 1).atStartOfDay(zone).toInstant().toEpochMilli();
  }

  private void readSerial(Section section) {
    readPattern(section, false);
    Periods periods = Periods.read(section, pattern);
    pattern = new Pattern(pattern.toString(), false, dates -> periods);
    periods.into(definition);
    dateLimits = new DateLimits(section);
    definition.put("timezone", zoneName());
    List<String> listed = section.list("keys");
    Function<String, Set<String>> checkAll =
        text ->
            listed.stream().map(pattern::checkKey).collect(Collectors.toCollection(TreeSet::new));
    keys = section.parsed("keys", null, checkAll);
    defaultKey = section.parsed("default_key", null, this::checkKey);
    isSeparate = section.choice("separate", "false", "true").equals("true");
    if (isSeparate) {
      definition.put("separate", true);
    }
    range = new RangeRules(section, true, pattern.capacity("seq"));
  }

  private void readPattern(Section section, boolean isOrder) {
    Pattern usual = new Pattern(isOrder ? Pattern.ORDER : Pattern.SERIAL, isOrder);
    pattern = section.parsed("pattern", usual, text -> new Pattern(text, isOrder));
    zone = section.parsed("timezone", ZoneOffset.UTC, Recipe::parseZone);
    definition.put("pattern", pattern);
  }

  private static ZoneId parseZone(String text) {
    String offset = text.trim().toUpperCase(Locale.ROOT).replaceFirst("^(UTC|GMT)$", "Z");
    offset = offset.replaceFirst("^(UTC|GMT)", "").replaceFirst("^([+-])([0-9]:)", "$10$2");
    if (offset.matches("Z|[+-]((0?[0-9]|1[0-8])|(0[0-9]|1[0-7]):?[0-5][0-9]|18:?00)")) {
      return ZoneOffset.of(offset);
    }
    for (String name : ZoneId.getAvailableZoneIds()) {
      if (name.equalsIgnoreCase(text.trim())) {
        return ZoneId.of(name);
      }
    }
    throw CONFIG.error(
        "unknown time zone %s; use a name like \"Asia/Shanghai\" or an offset like \"+08:00\"",
        quote(text));
  }

  private String zoneName() {
    return zone.equals(ZoneOffset.UTC) ? "UTC" : zone.getId();
  }

  /** The caller's key or the default one, without padding, if it fits and is allowed. */
  String checkKey(String key) {
    String checked = pattern.checkKey(key == null ? defaultKey : key);
    if (keys != null && !keys.contains(checked)) {
      throw INVALID_INPUT.error(
          "key %s is not one of %s; use one of those, or add it to `keys`",
          quote(checked), quote(String.join(", ", keys)));
    }
    return checked;
  }

  /** The time that a serial prints at {@code unixMs} for a document of {@code date}, or of none. */
  LocalDateTime documentTime(LocalDate date, long unixMs) {
    if (date == null) {
      return localTime(unixMs);
    } else if (pattern.dates.isEmpty() || pattern.dates.stream().anyMatch(DateField::isTimeOfDay)) {
      throw INVALID_INPUT.error(
          "the date %s cannot be used, since %s prints %s; leave it out",
          date, pattern, pattern.dates.isEmpty() ? "no date" : "the time of day");
    }
    dateLimits.check(date, localTime(unixMs).toLocalDate());
    if (!date.atStartOfDay(zone).toLocalDate().equals(date)) {
      throw INVALID_INPUT.error("%s has no day %s; use the day before or after", zone, date);
    }
    return date.atStartOfDay();
  }

  /** A time before which a serial had no use for the counter whose stem prints {@code sample}. */
  long firstUse(Decoded sample) {
    LocalDateTime start = pattern.periods.start(pattern.datesIn(sample));
    return start == null
        ? Standing.NEVER
        : start.atZone(zone).toInstant().toEpochMilli() - dateLimits.postdateMs();
  }

  LocalDateTime localTime(long unixMs) {
    return LocalDateTime.ofInstant(Instant.ofEpochMilli(unixMs), zone);
  }
}
