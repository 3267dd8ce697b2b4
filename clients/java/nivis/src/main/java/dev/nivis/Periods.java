package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.Words.quote;

import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.MonthDay;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/**
 * The stretches of time in which a serial keeps to one counter for each key.
 *
 * <ol>
 *   <li>By default a period lasts while the pattern prints the same date, and its counter is named
 *       by that text. One text then always comes from one counter.
 *   <li>With a {@link Reset}, the counter is named by the text of the period's first day. That is
 *       accepted only if the printed date tells the period, so one text still has one counter.
 * </ol>
 */
final class Periods {
  /** Between these lies every kind of year after every kind that it can follow. */
  private static final LocalDate FIRST = LocalDate.of(2000, 1, 1);

  private static final LocalDate LAST = LocalDate.of(2030, 1, 1);

  final MonthDay yearStarts;

  /** Null if the count starts again whenever the pattern prints another date. */
  final Reset reset;

  private final Set<DateField> fields;

  Periods(Set<DateField> fields, MonthDay yearStarts, Reset reset) {
    this.fields = fields;
    this.yearStarts = yearStarts;
    this.reset = reset;
  }

  /** Reads {@code year_starts} and {@code reset}, and drops what the pattern implies or ignores. */
  static Periods read(Section section, Pattern pattern) {
    Set<DateField> fields = pattern.dates;
    MonthDay starts = section.parsed("year_starts", Reset.JANUARY, Reset::parseYearStart);
    Periods plain = new Periods(fields, starts, null);
    Reset reset = section.parsed("reset", null, word -> plain.check(Reset.parse(word), pattern));
    boolean isFiscal =
        reset == Reset.YEAR
            || reset == Reset.QUARTER
            || fields.stream().anyMatch(DateField::isFiscal);
    if (!isFiscal && !starts.equals(Reset.JANUARY) && !section.has("reset")) {
      throw CONFIG.error(
          "year_starts: it would be ignored; put {FY} or {Q} in the pattern, or set reset to year");
    }
    return new Periods(fields, isFiscal ? starts : Reset.JANUARY, reset);
  }

  /** Refuses a reset whose periods could print the same date. Returns null if it is implied. */
  private Reset check(Reset wanted, Pattern pattern) {
    boolean isImplied = fields.stream().noneMatch(DateField::isTimeOfDay);
    Map<Map<DateField, Long>, LocalDate> firstPrinted = new HashMap<>();
    for (LocalDate day = FIRST; day.isBefore(LAST); ) {
      Map<DateField, Long> values = valuesAt(day.atStartOfDay());
      firstPrinted.putIfAbsent(values, day);
      if (firstPrinted.get(values).isBefore(wanted.start(day, yearStarts))) {
        throw CONFIG.error(
            "%s prints the same date on %s and on %s, so a count that starts again each %s would"
                + " repeat its numbers; add the date fields that tell those days apart",
            quote(pattern.toString()), firstPrinted.get(values), day, wanted);
      }
      LocalDate change = nextChange(day);
      LocalDate end = wanted.end(day, yearStarts);
      isImplied &= !change.isBefore(end);
      day = change.isBefore(end) ? change : end;
    }
    return isImplied ? null : wanted;
  }

  /** Adds what has to be recorded. */
  void into(Definition definition) {
    if (reset != null) {
      definition.put("reset", reset);
    }
    if (!yearStarts.equals(Reset.JANUARY)) {
      definition.put("year_starts", yearStarts.toString().substring("--".length()));
    }
  }

  /** The time whose text names the counter of {@code local}. Null stands for zeros. */
  LocalDateTime counterTime(LocalDateTime local) {
    if (reset == null) {
      return local;
    }
    return reset == Reset.NEVER
        ? null
        : reset.start(local.toLocalDate(), yearStarts).atStartOfDay();
  }

  /** When the one period begins that counts these values, or null if there is not just one. */
  LocalDateTime start(Map<DateField, Long> values) {
    LocalDateTime first = firstWith(values, null);
    if (first == null || reset == Reset.NEVER) {
      return null;
    }
    return reset != null || isWhole(values, first) ? counterTime(first) : null;
  }

  /** The day after the period that {@link #start} gives. */
  LocalDate end(LocalDate day) {
    return reset == null ? nextChange(day) : reset.end(day, yearStarts);
  }

  /** Whether these values are printed in one unbroken stretch of time, which begins at first. */
  boolean isWhole(Map<DateField, Long> values, LocalDateTime first) {
    LocalDate end = nextChange(first.toLocalDate());
    long times = fields.stream().filter(DateField::isTimeOfDay).count();
    boolean hasEveryStep =
        times == 0
            || (end.equals(first.toLocalDate().plusDays(1))
                && fields.stream().allMatch(field -> field.depth <= DateField.DAY.depth + times));
    return yearNear(values) != null && hasEveryStep && firstWith(values, end) == null;
  }

  /** The first time that prints these values, on or after any day {@code from}, or null. */
  LocalDateTime firstWith(Map<DateField, Long> values, LocalDate from) {
    Integer year = yearNear(values);
    LocalDate end = year == null ? LAST : LocalDate.of(year + 2, 1, 1);
    LocalDate day = from != null ? from : year == null ? FIRST : end.minusYears(3);
    LocalTime time = LocalTime.MIN;
    for (DateField field : fields) {
      time =
          time.plusNanos(field.isTimeOfDay() ? values.get(field) * field.lengthMs * 1_000_000 : 0);
    }
    while (day.isBefore(end)) {
      LocalDate next = day;
      for (DateField field : fields) {
        next = field.seek(values.get(field), next, yearStarts);
      }
      if (next.equals(day)) {
        return valuesAt(day.atTime(time)).equals(values) ? day.atTime(time) : null;
      }
      day = next;
    }
    return null;
  }

  /** A year that is at most one away from that of a day with these values, or null. */
  private Integer yearNear(Map<DateField, Long> values) {
    return fields.stream()
        .filter(field -> field.depth == 0)
        .max(Comparator.comparingInt(f -> f.width * 2 - (f == DateField.SHORT_FISCAL_END ? 1 : 0)))
        .map(f -> values.get(f).intValue() + (f.width == 2 ? 2000 : 0) - (f.isEnd() ? 1 : 0))
        .orElse(null);
  }

  /** The next day on which some field changes, apart from the time of day. */
  private LocalDate nextChange(LocalDate day) {
    return fields.stream()
        .filter(field -> !field.isTimeOfDay())
        .map(field -> field.nextChange(day, yearStarts))
        .min(Comparator.naturalOrder())
        .orElse(LocalDate.MAX);
  }

  private Map<DateField, Long> valuesAt(LocalDateTime local) {
    Map<DateField, Long> values = new EnumMap<>(DateField.class);
    fields.forEach(field -> values.put(field, field.valueAt(local, yearStarts)));
    return values;
  }
}
