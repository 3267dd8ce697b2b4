package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Standing.META;
import static dev.nivis.Words.quote;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;

/**
 * Records {@link Definition}s in the store, and admits generators to spaces.
 *
 * <p>A <i>space</i> is a set of generators that share their grants, and so never issue the same ID.
 * It is named after its <i>founder</i>, and the others <i>join</i> it.
 *
 * <ol>
 *   <li>The founder's definition is recorded before any joiner's.
 *   <li>A joiner is recorded only after it was compared with every definition in the space.
 *   <li>Joiners are admitted one at a time, through one record.
 * </ol>
 */
final class Definitions {
  static final String GROUP = "definitions";

  private static final String ADMISSION = "admission";
  private static final int MAX_RACES = 32;

  private final Store store;
  private final Host host;

  Definitions(Store store, Host host) {
    this.store = store;
    this.host = host;
  }

  /** What the store has recorded for {@code name}, or null. */
  Definition read(String name) {
    Json record = store.record(GROUP, name);
    return record == null ? null : Definition.of(record);
  }

  private Map<String, Definition> all() {
    Map<String, Definition> all = new TreeMap<>();
    store.list(GROUP).forEach((name, text) -> all.put(name, Definition.of(Json.record(text))));
    return all;
  }

  private Definition record(String name, Definition definition) {
    return Definition.of(store.writeOnce(GROUP, name, definition.into(Json.record())));
  }

  /**
   * Refuses a generator that disagrees with the store, and records it if it is new.
   *
   * @param assumedFounder for a joiner, what this process knows of its space's founder, or null
   */
  void agree(Recipe recipe, Supplier<Definition> assumedFounder) {
    settle(recipe, assumedFounder);
    if (recipe.definition.has("reset")) {
      // The first release knows of no reset, and would record a serial that prints the same text.
      store.raiseFormat();
    }
    // Of two serials that were recorded at the same moment, at least one now sees the other.
    checkResets(recipe, recipe.definition);
  }

  private void settle(Recipe recipe, Supplier<Definition> assumedFounder) {
    Definition ours = recipe.joins() ? recipe.definition.joining(recipe.space) : recipe.definition;
    Definition recorded = read(recipe.name);
    if (recorded != null) {
      ours.agreeWith(recorded);
    }
    Definition founder = recipe.joins() ? founder(recipe, assumedFounder) : ours;
    recipe.isSeparate = founder.has("separate");
    if (recorded != null) {
      return;
    }
    checkResets(recipe, ours);
    if (recipe.joins()) {
      // A joiner records its founder too.
      checkResets(recipe, founder);
    }
    if (ours.isSerial() && !recipe.isSeparate) {
      checkStrides(recipe);
    }
    if (!recipe.joins()) {
      ours.agreeWith(record(recipe.name, ours));
      return;
    }
    if (isTag(recipe, recipe.name)) {
      throw CONFLICT.error(
          "the tag %s has a count of its own, which the space %s knows nothing of; remove `space`",
          quote(recipe.name), quote(recipe.space));
    }
    // Another node may have begun the space meanwhile, with other settings.
    founder = checkFounder(recipe, record(recipe.space, founder));
    recipe.isSeparate = founder.has("separate");
    ours.agreeWith(admit(recipe, ours));
  }

  private boolean isTag(Recipe recipe, String name) {
    return recipe.kind.equals("segment") && store.counter(Store.Kind.SEGMENT, name) != null;
  }

  private Definition founder(Recipe joiner, Supplier<Definition> assumed) {
    // Looked for first, since a generator records its definition before it makes its counter.
    boolean isTag = isTag(joiner, joiner.space);
    Definition founder = read(joiner.space);
    if (founder == null) {
      founder = isTag ? new Definition().put("kind", "segment") : assumed.get();
    }
    if (founder == null) {
      throw CONFLICT.error(
          "neither this process nor the store knows the space %s, so it would start from the"
              + " beginning; name the generator or tag that it continues, or remove `space`",
          quote(joiner.space));
    }
    return checkFounder(joiner, founder);
  }

  private static Definition checkFounder(Recipe joiner, Definition founder) {
    String space = joiner.space;
    if (founder.has("space")) {
      throw CONFLICT.error(
          "%s is itself in the space %s; set `space` to that",
          quote(space), quote(founder.get("space")));
    } else if (joiner.definition.has("separate") && !founder.has("separate")) {
      throw CONFLICT.error(
          "the space %s has no separate counters; remove `separate`", quote(space));
    }
    joiner.definition.checkBeside(space, space, founder);
    return founder;
  }

  /**
   * A joiner reads the admission record, compares itself with the space, and swaps itself in. The
   * swap fails if another was admitted meanwhile. Whoever finds a joiner there records it first, so
   * one that dies after its swap holds up nobody.
   */
  private Definition admit(Recipe recipe, Definition ours) {
    for (int race = 0; race < MAX_RACES; race++) {
      String before = store.read(META, ADMISSION);
      List<?> last = before == null ? Collections.emptyList() : Json.record(before).list("joiner");
      if (last.size() == 2) {
        Definition theirs = Definition.of(Json.cast(last.get(1), Json.class, "joiner"));
        record(Json.cast(last.get(0), String.class, "joiner"), theirs);
      }
      Map<String, Definition> all = all();
      if (all.containsKey(recipe.name)) {
        return all.get(recipe.name);
      }
      all.entrySet()
          .removeIf(other -> !other.getValue().space(other.getKey()).equals(recipe.space));
      all.forEach((name, member) -> ours.checkBeside(recipe.space, name, member));
      String admitted = admission(Arrays.asList(recipe.name, ours.into(new Json())));
      if (store.swap(META, ADMISSION, before, admitted)) {
        Definition recorded = record(recipe.name, ours);
        store.swap(META, ADMISSION, admitted, admission(null));
        return recorded;
      }
    }
    throw UNAVAILABLE.error("other generators keep joining spaces at this moment; try again");
  }

  private String admission(List<Object> joiner) {
    return Json.record().put("token", host.token()).put("joiner", joiner).toString();
  }

  /** Refuses a serial that could print what a recorded one does, from another counter. */
  private void checkResets(Recipe recipe, Definition ours) {
    Map<String, Definition> all = ours.isSerial() ? all() : Collections.emptyMap();
    all.forEach(
        (name, theirs) -> {
          String space = theirs.space(name);
          boolean isApart = recipe.isSeparate || all.getOrDefault(space, theirs).has("separate");
          if (theirs.isSerial()
              && (theirs.has("reset") || ours.has("reset"))
              && (space.equals(recipe.space) || !isApart)
              && Outline.mayCountApart(ours.pattern(), theirs.pattern())) {
            throw CONFLICT.error(
                "it can print the same text as the serial %s, but their counts start again at"
                    + " different times, so they would repeat each other's numbers; use a new"
                    + " generator name, and a `pattern` that begins with other text",
                quote(name));
          }
        });
  }

  /** Serials that print the same text share a counter, so they must agree on its stride. */
  private void checkStrides(Recipe recipe) {
    Stride ours = recipe.range.ownStride;
    Map<String, Definition> all = all();
    for (Map.Entry<String, Definition> other : all.entrySet()) {
      Definition theirs = other.getValue();
      String space = theirs.space(other.getKey());
      boolean isShared = theirs.isSerial() && !all.getOrDefault(space, theirs).has("separate");
      Json ordering = isShared ? store.record(Orderings.GROUP, Store.Kind.SERIAL.key(space)) : null;
      if (ordering != null
          && !Orderings.stride(ordering).isSame(ours)
          && Outline.mayShareCounter(recipe.pattern, theirs.pattern())) {
        throw CONFLICT.error(
            "it has %s, but can print the same text as the serial %s, which has %s; give it those"
                + " too, or a `pattern` that begins with other text",
            ours, quote(other.getKey()), Orderings.stride(ordering));
      }
    }
  }
}
