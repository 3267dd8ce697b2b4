package dev.nivis;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The texts of one length that a pattern may print, as the characters allowed at each place. It
 * allows more than is ever printed, such as a 13th month, so outlines that do not meet are proof
 * that two patterns have no text in common.
 */
final class Outline {
  static final String DIGITS = "0123456789";
  static final String KEY = DIGITS + "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";

  private final List<String> places = new ArrayList<>();

  /** Where the fields stand that name a grant: date and worker, or else the sequence. */
  private final StringBuilder grant = new StringBuilder();

  private final StringBuilder dates = new StringBuilder();

  private Outline(Pattern pattern, int varying, boolean asStem) {
    for (Pattern.Part part : pattern.parts) {
      int start = places.size();
      int width = part.width > 0 ? part.width : varying;
      if (part.name == null || (asStem && part.is("seq"))) {
        String text = part.name == null ? part.literal : "{}";
        text.chars().forEach(c -> places.add(String.valueOf((char) c)));
        continue;
      }
      places.addAll(Collections.nCopies(width, part.width == 0 && part.is("key") ? KEY : DIGITS));
      if (part.width == 0 && part.is("seq") && width > 1) {
        places.set(start, DIGITS.substring(1));
      }
      if (part.date != null) {
        dates.append(part.name).append('@').append(start);
      }
      if (pattern.isOrder ? part.date != null || part.is("worker") : part.is("seq")) {
        grant.append(part.name).append(start).append('+').append(width);
      }
    }
  }

  /** Whether both may print one text although they share their counters, or their worker ids. */
  static boolean mayClash(Pattern a, Pattern b) {
    return mayCountApart(a, b)
        || of(a, false)
            .anyMatch(
                x ->
                    of(b, false)
                        .anyMatch(y -> x.meets(y) && !x.grant.toString().contentEquals(y.grant)));
  }

  /** Whether two serials may print the same text around their sequence, and so share a counter. */
  static boolean mayShareCounter(Pattern a, Pattern b) {
    return of(a, true).anyMatch(x -> of(b, true).anyMatch(x::meets));
  }

  /**
   * Whether two serials may print the same text, and yet have a reset take it from two counters.
   */
  static boolean mayCountApart(Pattern a, Pattern b) {
    if (a.periods.reset == null && b.periods.reset == null) {
      return false;
    }
    boolean isSameCalendar =
        a.periods.reset == b.periods.reset && a.periods.yearStarts.equals(b.periods.yearStarts);
    return of(a, true)
        .anyMatch(
            x ->
                of(b, true)
                    .filter(x::meets)
                    .anyMatch(y -> !isSameCalendar || !x.dates.toString().contentEquals(y.dates)));
  }

  /** Whether {@code text} has the shape of one of the pattern's stems. */
  static boolean hasStem(Pattern pattern, String text) {
    return of(pattern, true)
        .map(outline -> outline.places)
        .filter(places -> places.size() == text.length())
        .anyMatch(
            places ->
                IntStream.range(0, places.size())
                    .allMatch(at -> places.get(at).indexOf(text.charAt(at)) >= 0));
  }

  /** An outline for each width that the pattern's varying field can have. */
  private static Stream<Outline> of(Pattern pattern, boolean asStem) {
    boolean keyVaries = pattern.has("key") && pattern.width("key") == 0;
    int widest = keyVaries ? Pattern.MAX_KEY_LENGTH : Pattern.MAX_SEQUENCE_DIGITS;
    return IntStream.rangeClosed(1, widest).mapToObj(width -> new Outline(pattern, width, asStem));
  }

  private boolean meets(Outline other) {
    return places.size() == other.places.size()
        && IntStream.range(0, places.size())
            .allMatch(
                at -> places.get(at).chars().anyMatch(c -> other.places.get(at).indexOf(c) >= 0));
  }
}
