package dev.nivis;

import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Map;

/** A date field of a {@link Pattern}. Its token has as many letters as it prints digits. */
enum DateField {
  YEAR("yyyy", 0, 0),
  SHORT_YEAR("yy", 0, 0),
  MONTH("MM", 1, 0),
  DAY("dd", 2, 86_400_000),
  DAY_OF_YEAR("DDD", 2, 86_400_000),
  HOUR("HH", 3, 3_600_000),
  MINUTE("mm", 4, 60_000),
  SECOND("ss", 5, 1000),
  TENTHS("S", 6, 100),
  HUNDREDTHS("SS", 6, 10),
  MILLIS("SSS", 6, 1);

  final String token;

  /** How fine it is, from 0 for a year to 6 for fractions of a second. */
  final int depth;

  /** How long one value lasts, or 0 where that varies. */
  final long lengthMs;

  DateField(String token, int depth, long lengthMs) {
    this.token = token;
    this.depth = depth;
    this.lengthMs = lengthMs;
  }

  /** The field with this token, or null. */
  static DateField of(String token) {
    return Arrays.stream(values())
        .filter(field -> field.token.equals(token))
        .findAny()
        .orElse(null);
  }

  long valueAt(LocalDateTime local) {
    switch (this) {
      case YEAR:
        return local.getYear();
      case SHORT_YEAR:
        return local.getYear() % 100;
      case MONTH:
        return local.getMonthValue();
      case DAY:
        return local.getDayOfMonth();
      case DAY_OF_YEAR:
        return local.getDayOfYear();
      case HOUR:
        return local.getHour();
      case MINUTE:
        return local.getMinute();
      case SECOND:
        return local.getSecond();
      default:
        return local.getNano() / 1_000_000 / lengthMs;
    }
  }

  /** The first local time that prints these values, or null if none does. */
  static LocalDateTime firstWith(Map<DateField, Long> values) {
    long year = values.getOrDefault(YEAR, 2000 + values.getOrDefault(SHORT_YEAR, 0L));
    boolean hasYear = values.containsKey(YEAR) || values.containsKey(SHORT_YEAR);
    // Without a year, the date need only exist in a leap year or in a common one.
    for (long tried = year; tried <= (hasYear ? year : year + 1); tried++) {
      LocalDateTime local = LocalDate.of((int) tried, 1, 1).atStartOfDay();
      local =
          values.containsKey(DAY_OF_YEAR)
              ? local.plusDays(values.get(DAY_OF_YEAR) - 1)
              : local
                  .plusMonths(values.getOrDefault(MONTH, 1L) - 1)
                  .plusDays(values.getOrDefault(DAY, 1L) - 1);
      for (DateField field : values.keySet()) {
        long ms = field.depth >= HOUR.depth ? values.get(field) * field.lengthMs : 0;
        local = local.plus(ms, ChronoUnit.MILLIS);
      }
      LocalDateTime found = local;
      if (values.keySet().stream().allMatch(field -> field.valueAt(found) == values.get(field))) {
        return found;
      }
    }
    return null;
  }
}
