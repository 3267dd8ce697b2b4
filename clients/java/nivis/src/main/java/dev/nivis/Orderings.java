package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.Words.quote;

/** The ordering and the stride that are recorded for each tag, and for each space of serials. */
final class Orderings {
  static final String GROUP = "orderings";

  private Orderings() {}

  /** Refuses rules that differ from the record. What they leave open is filled in from it. */
  static void settle(Store store, Store.Kind kind, String name, RangeRules rules, boolean records) {
    Json first = wish(kind, rules);
    Json found =
        records
            ? store.writeOnce(GROUP, kind.key(name), first)
            : store.record(GROUP, kind.key(name));
    found = found == null ? first : found;
    String ordering = found.text("ordering");
    Stride stride = stride(found);
    if (!ordering.equals(rules.isStrict == null ? ordering : first.text("ordering"))
        || !ordering.matches("trend|strict")) {
      throw CONFLICT.error(
          "ordering is %s here but %s in the store; set it to that, or change it for every node"
              + " with `nivis counter set-ordering`",
          quote(first.text("ordering")), quote(ordering));
    } else if (rules.ownStride != null && !rules.ownStride.isSame(stride)) {
      throw CONFLICT.error(
          "%s has %s here but %s in the store, and running nodes would not notice a change; restore"
              + " the stored settings, or continue under a new name, with `start` above the highest"
              + " ID in use",
          quote(name), rules.ownStride, stride);
    }
    rules.isStrict = ordering.equals("strict");
    rules.ownStride = stride;
  }

  /** Writes the record back if the store has lost it. */
  static void restore(Store store, Store.Kind kind, String name, RangeRules rules) {
    store.writeOnce(GROUP, kind.key(name), wish(kind, rules));
  }

  static Stride stride(Json record) {
    if (!record.has("stride")) {
      return Stride.PLAIN;
    }
    Json stride = record.object("stride");
    if (stride.number("offset") < 0 || stride.number("offset") >= stride.number("increment")) {
      throw Json.damaged("a stride's offset does not fit its increment");
    }
    return new Stride(stride.number("increment"), stride.number("offset"));
  }

  /**
   * The first release would overlook a stride, so a record with one has a format that it refuses.
   */
  private static Json wish(Store.Kind kind, RangeRules rules) {
    boolean isStrict = rules.isStrict == null ? kind == Store.Kind.SERIAL : rules.isStrict;
    Json record = Json.record().put("ordering", isStrict ? "strict" : "trend");
    Stride stride = rules.ownStride;
    if (stride != null && !stride.isPlain()) {
      Json pair = new Json().put("increment", stride.increment).put("offset", stride.offset);
      record.put("format", Json.FORMAT).put("stride", pair);
    }
    return record;
  }
}
