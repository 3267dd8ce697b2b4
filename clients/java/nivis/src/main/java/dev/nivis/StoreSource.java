package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.Standing.META;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.time;

import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongPredicate;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Gets grants from a store, and finds what a name means there. */
final class StoreSource implements Source {
  /** Leads a name that means the tag, even if a generator is called the same. */
  static final String TAG = "segment:";

  /** The record that names the store in which all nodes keep their worker ids. */
  static final String WINDOWS = "windows";

  private final Watch watch;
  private final Store store;
  private final Host host;
  private final Json holder;
  private final Definitions definitions;
  private final Map<String, Settings> configured;
  private final boolean hasBuiltins;
  private final Region region;

  StoreSource(
      Watch watch, Host host, Json holder, Map<String, Settings> configured, boolean hasBuiltins) {
    this.watch = watch;
    this.host = host;
    this.holder = holder;
    this.configured = configured;
    this.hasBuiltins = hasBuiltins;
    store = watch.store;
    region = Region.of(watch.identity);
    definitions = new Definitions(store, host);
  }

  @Override
  public Recipe define(String name, String kind) {
    return watch.explaining(
        () -> {
          watch.demandOpen(watch.refresh());
          Recipe recipe = name.startsWith(TAG) ? tag(name.substring(TAG.length())) : find(name);
          if (!recipe.kind.equals(kind)) {
            throw INVALID_INPUT.error(
                "it is of the kind %s, not %s; ask for it as that%s",
                recipe.kind,
                kind,
                kind.equals("segment") ? ", or for the tag as " + quote(TAG + name) : "");
          }
          if (recipe.window != null) {
            prepareWindows(recipe);
          } else {
            prepareCounters(recipe, false);
          }
          if (!name.startsWith(TAG)) {
            definitions.agree(recipe, () -> assumedFounder(recipe.space));
          }
          if (recipe.range != null) {
            prepareCounters(recipe, true);
          }
          return recipe;
        });
  }

  /** What is configured here comes first, then what is recorded, then built-ins, and last tags. */
  private Recipe find(String name) {
    Settings settings = configured.getOrDefault(name, Settings.recorded());
    if (settings.values.containsKey("kind")) {
      return new Recipe(name, settings);
    }
    boolean isBuiltin = hasBuiltins && Recipe.KINDS.contains(name);
    Definition recorded = definitions.read(name);
    if (recorded == null && !isBuiltin && store.counter(Store.Kind.SEGMENT, name) == null) {
      throw NOT_FOUND.error(
          "it is not configured with a kind, and %s has no such generator or tag; define it with"
              + " generator(), or %s",
          store.address(), StoreCounter.MAKE_TAG);
    }
    Map<String, Object> values = new TreeMap<>();
    values.putAll(
        recorded == null ? Settings.kind(isBuiltin ? name : "segment").values : recorded.parts);
    values.putAll(settings.values);
    Recipe recipe = new Recipe(name, new Settings(values));
    if (recipe.kind.equals("segment")) {
      // The store does not record where a tag starts, so only its own configuration may make it.
      recipe.range.creates = isBuiltin || values.containsKey("start");
      if (!configured.containsKey(name)) {
        // A process takes ranges from a tag in one way, whatever name reaches it.
        Stream<Recipe> planned =
            kin(recipe.space)
                .filter(other -> other.kind.equals("segment") && other.space.equals(recipe.space));
        planned.findFirst().ifPresent(other -> recipe.range = other.range);
      }
    } else if (isBuiltin && !configured.containsKey(name)) {
      Recipe fenced = kin("snowflake").findFirst().orElse(null);
      if (fenced != null) {
        recipe.fenceLike(fenced);
      }
    }
    return recipe;
  }

  private Recipe tag(String tag) {
    Recipe recipe =
        kin(tag).filter(r -> r.kind.equals("segment") && !r.joins()).findAny().orElse(null);
    if (recipe == null && store.counter(Store.Kind.SEGMENT, Recipe.checkName(tag)) == null) {
      throw NOT_FOUND.error("%s has no such tag; %s", store.address(), StoreCounter.MAKE_TAG);
    } else if (recipe == null) {
      recipe = new Recipe(tag, Settings.kind("segment"));
      recipe.range.creates = false;
    }
    return recipe;
  }

  /** The generators that are configured here with this name or this space, the namesake first. */
  private Stream<Recipe> kin(String space) {
    return configured.entrySet().stream()
        .filter(
            entry ->
                entry.getKey().equals(space)
                    || space.equals(spaceOf(entry.getKey(), entry.getValue())))
        .map(entry -> find(entry.getKey()))
        .sorted(Comparator.comparing(recipe -> !recipe.name.equals(space)));
  }

  private String spaceOf(String name, Settings settings) {
    Definition recorded = settings.values.containsKey("kind") ? null : definitions.read(name);
    return settings
        .values
        .getOrDefault("space", recorded == null ? name : recorded.space(name))
        .toString();
  }

  /** A space that only one generator names is taken for a slip. Two may begin one together. */
  private Definition assumedFounder(String space) {
    List<Recipe> kin = kin(space).collect(Collectors.toList());
    Recipe first = kin.isEmpty() ? null : kin.get(0);
    if (first != null && first.name.equals(space)) {
      return first.joins() ? first.definition.joining(first.space) : first.definition;
    } else if (hasBuiltins && Recipe.KINDS.contains(space)) {
      return new Recipe(space, Settings.kind(space)).definition;
    }
    return kin.size() > 1 ? first.definition : null;
  }

  /** Refuses to keep windows anywhere but where the store's other nodes keep theirs. */
  private void prepareWindows(Recipe recipe) {
    recipe.window.check(host.clocks.wall());
    recipe.window.narrowTo(region);
    Json ours = watch.identity.copy().put("store", store.address());
    ours.fields.remove("made_in");
    // The first release would overlook a floor, so it must fail on this record while one is ahead.
    boolean isFloorAhead = watch.known.record.number("floor", 0) > host.clocks.wall();
    Json home = store.writeOnce(META, WINDOWS, ours.put("format", isFloorAhead ? Json.FORMAT : 1));
    if (!home.text("token").equals(ours.text("token"))) {
      throw CONFLICT.error(
          "the nodes of %s keep their worker ids in the window_store %s, which the Java library"
              + " cannot honour; stop them, and run `nivis workers --adopt-window-store` without"
              + " that setting",
          store.address(), quote(home.text("store")));
    }
    if (recipe.window.end - host.clocks.wall() < TimeUnit.DAYS.toMillis(365)) {
      Words.LOG.warning(
          quote(recipe.name) + " runs out of time bits at " + time(recipe.window.end));
    }
  }

  /** Is called once to check and once to record, so that a refusal leaves nothing behind. */
  private void prepareCounters(Recipe recipe, boolean records) {
    RangeRules rules = recipe.range;
    Store.Kind kind = recipe.pattern == null ? Store.Kind.SEGMENT : Store.Kind.SERIAL;
    Orderings.settle(store, kind, recipe.space, rules, records);
    rules.stride = rules.ownStride.within(region);
    if (rules.stride.index(rules.start) >= rules.endIndex()) {
      throw CONFIG.error(
          "it counts from %d to %d, and with %s none of those values is its own; use a lower start,"
              + " a smaller increment or a wider {seq}",
          rules.start, rules.end - 1, rules.stride);
    }
  }

  @Override
  public String kind(String name) {
    return name.startsWith(TAG) ? "segment" : watch.explaining(() -> find(name).kind);
  }

  @Override
  public long[] strangers(Recipe recipe, long[] ids) {
    Map<String, String> texts = store.list(WorkerRecord.group(recipe.space));
    Map<Long, WorkerRecord> records = new TreeMap<>();
    WindowRules rules = recipe.window;
    // The store has no record of what was granted before these times, and claims start above them.
    Standing standing = watch.refresh();
    long forgotten =
        Math.max(standing.lostWindowsBefore(), standing.record.number("floor", Standing.NEVER));
    Layout layout = recipe.layout;
    long bits = layout.timeMask | layout.workerMask | layout.sequenceMask | layout.geneMask;
    LongPredicate isStranger =
        id -> {
          Decoded parts = layout.decode(id);
          long worker = parts.worker();
          long tick = parts.time().toEpochMilli();
          if (worker < rules.low
              || worker > rules.high
              || tick < rules.firstTick
              || tick <= forgotten) {
            return false;
          }
          WorkerRecord record =
              records.computeIfAbsent(worker, w -> WorkerRecord.of(texts.get(w.toString())));
          return record == null || !record.mayHaveGranted(tick);
        };
    return LongStream.of(ids)
        .filter(id -> id >= 0 && (id & ~bits) == 0)
        .filter(isStranger)
        .toArray();
  }

  @Override
  public Lease lease(Recipe recipe) {
    return new StoreLease(watch, recipe, host, holder);
  }

  @Override
  public Counter counter(Recipe recipe, String name, Counter.Holder keeper) {
    return new StoreCounter(watch, host.clocks, recipe, name, keeper);
  }
}
