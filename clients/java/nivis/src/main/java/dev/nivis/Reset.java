package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.Words.quote;

import java.time.DayOfWeek;
import java.time.LocalDate;
import java.time.MonthDay;
import java.util.Locale;

/** When a serial's count starts again. Years and quarters are fiscal ones. */
enum Reset {
  NEVER(0),
  YEAR(12),
  QUARTER(3),
  MONTH(1),
  WEEK(0),
  DAY(0);

  /** The start of the calendar year. */
  static final MonthDay JANUARY = MonthDay.of(1, 1);

  private final int months;

  Reset(int months) {
    this.months = months;
  }

  static Reset parse(String word) {
    for (Reset reset : values()) {
      if (reset.name().equalsIgnoreCase(word.trim())) {
        return reset;
      }
    }
    throw CONFIG.error(
        "the Java library cannot honour %s; use never, year, quarter, month, week or day",
        quote(word));
  }

  /** Reads {@code MM-DD}. Every month must have that day, so that every quarter can begin on it. */
  static MonthDay parseYearStart(String text) {
    if (!text.matches("(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])")) {
      throw CONFIG.error(
          "%s does not fit; write the month and a day from 01 to 28, like \"04-01\"", quote(text));
    }
    return MonthDay.parse("--" + text);
  }

  /** The first of the days that are counted together with {@code day}. */
  LocalDate start(LocalDate day, MonthDay yearStarts) {
    switch (this) {
      case NEVER:
        return LocalDate.MIN;
      case DAY:
        return day;
      case WEEK:
        return day.with(DayOfWeek.MONDAY);
      case MONTH:
        return day.withDayOfMonth(1);
      default:
        LocalDate month = day.minusDays(yearStarts.getDayOfMonth() - 1L);
        int elapsed = Math.floorMod(month.getMonthValue() - yearStarts.getMonthValue(), months);
        return month.minusMonths(elapsed).withDayOfMonth(yearStarts.getDayOfMonth());
    }
  }

  /** The day after those. */
  LocalDate end(LocalDate day, MonthDay yearStarts) {
    if (this == NEVER) {
      return LocalDate.MAX;
    }
    LocalDate start = start(day, yearStarts);
    return months > 0 ? start.plusMonths(months) : start.plusDays(this == WEEK ? 7 : 1);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
