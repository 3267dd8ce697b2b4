package dev.nivis;

import java.time.Instant;
import java.util.logging.Logger;

/** How values are written in messages, and where messages are logged. */
final class Words {
  static final Logger LOG = Logger.getLogger("dev.nivis");

  private static final int LONGEST_QUOTE = 160;

  private Words() {}

  /** A user's text in quotes, cut short and escaped so that it cannot pass for a line of a log. */
  static String quote(String text) {
    boolean isLong = text != null && text.length() > LONGEST_QUOTE;
    return Json.print(isLong ? text.substring(0, LONGEST_QUOTE) + "..." : text);
  }

  static String time(long unixMs) {
    return Instant.ofEpochMilli(unixMs).toString();
  }

  static String span(long ms) {
    return ms % 1000 == 0 || ms > 10_000 ? ms / 1000 + "s" : ms + "ms";
  }
}
