package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Standing.META;
import static dev.nivis.Words.quote;

/**
 * The record that tells one store from every other by a random token, and holds its region. An
 * address proves nothing, since two hosts can each have a store at one address.
 */
final class Identity {
  static final String KEY = "identity";

  private Identity() {}

  static Json read(Store store) {
    return store.record(META, KEY);
  }

  /** Refuses a store whose identity, which may be null, is not the wanted one. */
  static void demand(Store store, Json found, String wanted) {
    if (found == null || !found.text("token").equals(wanted)) {
      throw CONFLICT.error(
          "%s has %s, and storeId is %s, so it is another store or was emptied, and would repeat"
              + " IDs; correct the DataSource or, if the store was emptied, run `nivis store"
              + " recover`",
          store.address(),
          found == null ? "no id" : "the id " + quote(found.text("token")),
          wanted);
    }
  }

  /** The store's identity. One that has none is given one, and that is said aloud. */
  static Json establish(Store store, Host host) {
    Json found = read(store);
    if (found != null) {
      return found;
    }
    String token = String.format("%016x", host.token());
    Json fresh = Json.record().put("token", token).put("store", store.address());
    if (store.isUnused()) {
      fresh.put("unclaimed", true).put("made_in", Json.FORMAT);
    }
    found = store.writeOnce(META, KEY, fresh);
    if (found.equals(fresh)) {
      String news = fresh.has("unclaimed") ? "; it knows of no ID that was issued elsewhere" : "";
      Words.LOG.warning("made " + store.address() + " a store, with the id " + token + news);
    }
    return found;
  }

  /**
   * Refuses a store that is not of this node's region. A new store is <i>unclaimed</i>, and the
   * first node to use it decides for good whether it is a region, and which.
   */
  static Json admit(Store store, Region wanted) {
    Json identity = read(store);
    if (identity != null && identity.flag("unclaimed") && !identity.has("region")) {
      if (wanted == Region.NONE || store.isUnused()) {
        if (wanted != Region.NONE) {
          store.raiseFormat();
        }
        store.update(
            META, KEY, old -> old != null && old.flag("unclaimed") ? claimed(old, wanted) : null);
      }
      identity = read(store);
    }
    if (identity == null) {
      throw UNAVAILABLE.error("%s lost its identity a moment ago; try again", store.address());
    }
    Region found = Region.of(identity);
    if (!found.isSame(wanted)) {
      throw CONFLICT.error(
          "%s has %s and this node has %s, so IDs could repeat across regions; %s",
          store.address(),
          found,
          wanted,
          found == Region.NONE
              ? "remove region(), or make it one with `nivis store move --region`"
              : "set region(" + found.index + ", " + found.count + "), or correct the DataSource");
    }
    return identity;
  }

  /**
   * The first release would overlook a region, so a record with one has a format that it refuses.
   */
  private static Json claimed(Json identity, Region region) {
    identity.fields.remove("unclaimed");
    if (region != Region.NONE) {
      // Fields are written in one order everywhere, in which this one comes last.
      Object madeIn = identity.fields.remove("made_in");
      identity.put("format", Json.FORMAT).put("region", region.toJson()).put("made_in", madeIn);
      identity.fields.remove("made_in", null);
    }
    return identity;
  }

  /** An identity as another record holds it. */
  static Json copy(Json identity) {
    Json copy = identity.copy();
    copy.fields.remove("format");
    return copy;
  }

  static Json fromCopy(Json copy) {
    Json identity = new Json().put("format", copy.has("region") ? Json.FORMAT : 1);
    identity.fields.putAll(copy.fields);
    return identity;
  }

  /** Writes an identity back after a loss. One that the store still has only gains the region. */
  static void restore(Store store, Json ours) {
    if (ours.has("region")) {
      store.raiseFormat();
    }
    store.update(
        META,
        KEY,
        found ->
            found == null
                ? ours
                : found.has("region") || !ours.has("region")
                    ? null
                    : claimed(found, Region.of(ours)));
  }
}
