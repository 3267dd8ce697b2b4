package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.Words.quote;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.sql.DataSource;

/** What a {@link Nivis.Builder} has been told about a store and its generators. */
final class StoreOptions {
  final Map<String, Settings> generators = new TreeMap<>();
  DataSource dataSource;
  DataSource witness;
  String table;
  String storeId;
  Region region = Region.NONE;
  Clocks clocks = Clocks.SYSTEM;
  boolean hasBuiltins = true;
  boolean allowsLossy;
  boolean keepsConnection = true;

  /** Opens the store on the first session, and its witness, if it has one, on the second. */
  Store open(List<Session> sessions, Host host) {
    JdbcStore store = new JdbcStore(sessions.get(0), table);
    // The identity is looked at first, so that a wrong DataSource gets no tables. Only a witness
    // can give an emptied store its identity back.
    Json identity = storeId == null ? null : store.peekIdentity();
    boolean isEmpty = identity == null || identity.flag("unclaimed");
    if (storeId != null && !(isEmpty && witness != null)) {
      Identity.demand(store, identity, storeId);
    }
    store.prepare();
    boolean isStrict = !allowsLossy;
    if (witness == null) {
      store.demandDurable(() -> isStrict);
      return store;
    }
    // Either of the two may lose writes, as long as the other does not.
    JdbcStore second = new JdbcStore(sessions.get(1), null);
    second.prepare();
    store.demandDurable(() -> isStrict && !second.isDurable());
    second.demandDurable(() -> isStrict && !store.isDurable());
    return new WitnessedStore(store, second, host, storeId);
  }

  /** Refuses every setting, since a process that borrows from servers has no store. */
  void demandUnset() {
    Map<String, Boolean> isSet = new TreeMap<>();
    isSet.put("allowLossyStore()", allowsLossy);
    isSet.put("builtins()", !hasBuiltins);
    isSet.put("clock()", clocks != Clocks.SYSTEM);
    isSet.put("dataSource()", dataSource != null);
    isSet.put("generator()", !generators.isEmpty());
    isSet.put("keepConnection()", !keepsConnection);
    isSet.put("region()", region != Region.NONE);
    isSet.put("storeId()", storeId != null);
    isSet.put("table()", table != null);
    isSet.put("witness()", witness != null);
    isSet.values().removeIf(set -> !set);
    if (!isSet.isEmpty()) {
      throw CONFIG.error(
          "with servers(), the store and the generators are the servers' to configure; drop %s",
          String.join(", ", isSet.keySet()));
    }
  }

  /** Refuses a generator whose settings are wrong, before the store is touched. */
  void check() {
    Map<String, Recipe> bySpace = new HashMap<>();
    generators.forEach((name, settings) -> check(name, settings, bySpace));
  }

  private void check(String name, Settings settings, Map<String, Recipe> segments) {
    try {
      Recipe recipe = settings.values.containsKey("kind") ? new Recipe(name, settings) : null;
      if (recipe != null && recipe.window != null) {
        recipe.window.narrowTo(region);
      } else if (recipe != null && recipe.range.ownStride != null) {
        recipe.range.ownStride.within(region);
      }
      boolean isSegment = recipe != null && recipe.kind.equals("segment");
      Recipe sharer = isSegment ? segments.putIfAbsent(recipe.space, recipe) : null;
      if (sharer != null && !sharer.range.isSame(recipe.range)) {
        throw CONFIG.error(
            "it shares a counter with %s, so give both the same start, step and max_step",
            quote(sharer.name));
      }
    } catch (NivisException problem) {
      throw problem.in("generator " + quote(name));
    }
  }
}
