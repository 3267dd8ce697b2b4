package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.span;

import java.time.LocalDate;

/** How many days a document's date may lie before today, and after it. */
final class DateLimits {
  private static final long DAY_MS = 86_400_000;

  /** Twice this is less than the hundred years after which a year of two digits comes round. */
  private static final long MAX_DAYS = 18_000;

  private final long back;
  private final long ahead;

  DateLimits(Section section) {
    back = days(section, "max_backdate", 366);
    ahead = days(section, "max_postdate", 0);
  }

  private static long days(Section section, String key, long absent) {
    long ms = section.durationMs(key, absent * DAY_MS, 0);
    if (ms % DAY_MS != 0 || ms / DAY_MS > MAX_DAYS) {
      throw CONFIG.error(
          "%s: %s does not fit; use whole days, from 0 to %dd", key, span(ms), MAX_DAYS);
    }
    return ms / DAY_MS;
  }

  /** How long before its period a counter can be used. A spare day covers changes of the clocks. */
  long postdateMs() {
    return ahead == 0 ? 0 : (ahead + 1) * DAY_MS;
  }

  void check(LocalDate date, LocalDate today) {
    LocalDate first = today.minusDays(back);
    LocalDate last = today.plusDays(ahead);
    if (date.isBefore(first) || date.isAfter(last)) {
      throw INVALID_INPUT.error(
          "the date %s is too far from today, %s; give one from %s to %s, or raise `%s`",
          date, today, first, last, date.isBefore(first) ? "max_backdate" : "max_postdate");
    }
    // Outside these, a fiscal year or a week could be misread from a year of two digits.
    if (date.getYear() < 2001 || date.getYear() > 2098) {
      throw INVALID_INPUT.error(
          "the date %s does not fit; give one in the years 2001 to 2098", date);
    }
  }
}
