package dev.nivis;

import java.time.DayOfWeek;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.MonthDay;
import java.time.temporal.IsoFields;
import java.util.Arrays;

/** A date field of a {@link Pattern}. */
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
  MILLIS("SSS", 6, 1),
  FISCAL_YEAR("FY", 0, 0),
  SHORT_FISCAL_YEAR("fy", 0, 0),
  FISCAL_END("FY+1", 0, 0),
  SHORT_FISCAL_END("fy+1", 0, 0),
  QUARTER("Q", 1, 0),
  WEEK_YEAR("GGGG", 0, 0),
  WEEK("ww", 1, 0);

  final String token;

  /** How many digits it prints. */
  final int width;

  /** How fine it is, from 0 for a year to 6 for fractions of a second. */
  final int depth;

  /** How long one value lasts, or 0 if that is over a day. */
  final long lengthMs;

  DateField(String token, int depth, long lengthMs) {
    this.token = token;
    width = token.startsWith("FY") ? 4 : token.replace("+1", "").length();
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

  boolean isTimeOfDay() {
    return depth > DAY.depth;
  }

  boolean isFiscal() {
    return this == QUARTER || isEnd() || this == FISCAL_YEAR || this == SHORT_FISCAL_YEAR;
  }

  /** Whether it prints the year after the fiscal one. */
  boolean isEnd() {
    return this == FISCAL_END || this == SHORT_FISCAL_END;
  }

  boolean isForSerialsOnly() {
    return isFiscal() || this == WEEK_YEAR || this == WEEK;
  }

  /** Whether a pattern may have only one of the two. */
  boolean repeats(DateField other) {
    return this == other
        || (depth == other.depth
            && (depth == 0 || depth == MILLIS.depth)
            && isForSerialsOnly() == other.isForSerialsOnly()
            && isFiscal() == other.isFiscal()
            && isEnd() == other.isEnd());
  }

  long valueAt(LocalDateTime local, MonthDay yearStarts) {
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
      case TENTHS:
      case HUNDREDTHS:
      case MILLIS:
        return local.getNano() / 1_000_000 / lengthMs;
      case WEEK_YEAR:
        return local.get(IsoFields.WEEK_BASED_YEAR);
      case WEEK:
        return local.get(IsoFields.WEEK_OF_WEEK_BASED_YEAR);
      case QUARTER:
        int month = Reset.QUARTER.start(local.toLocalDate(), yearStarts).getMonthValue();
        return Math.floorMod(month - yearStarts.getMonthValue(), 12) / 3 + 1L;
      default:
        int year = Reset.YEAR.start(local.toLocalDate(), yearStarts).getYear() + (isEnd() ? 1 : 0);
        return width == 2 ? year % 100 : year;
    }
  }

  /** The first day after {@code day} on which it prints something else. It is no time of day. */
  LocalDate nextChange(LocalDate day, MonthDay yearStarts) {
    switch (this) {
      case DAY:
      case DAY_OF_YEAR:
        return day.plusDays(1);
      case WEEK:
        return Reset.WEEK.end(day, yearStarts);
      case MONTH:
        return Reset.MONTH.end(day, yearStarts);
      case QUARTER:
        return Reset.QUARTER.end(day, yearStarts);
      case WEEK_YEAR:
        // The fourth of January always lies in the first week.
        return LocalDate.of(day.get(IsoFields.WEEK_BASED_YEAR) + 1, 1, 4).with(DayOfWeek.MONDAY);
      default:
        return Reset.YEAR.end(day, isFiscal() ? yearStarts : Reset.JANUARY);
    }
  }

  /**
   * {@code day} if it can print {@code wanted} then, or else a later day before which it cannot.
   */
  LocalDate seek(long wanted, LocalDate day, MonthDay yearStarts) {
    long lacking = isTimeOfDay() ? 0 : wanted - valueAt(day.atStartOfDay(), yearStarts);
    if (lacking == 0) {
      return day;
    } else if (depth != DAY.depth) {
      return nextChange(day, yearStarts);
    }
    return lacking > 0
        ? day.plusDays(lacking)
        : (this == DAY ? MONTH : YEAR).nextChange(day, yearStarts);
  }
}
