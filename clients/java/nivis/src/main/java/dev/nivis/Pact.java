package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Standing.META;
import static dev.nivis.Words.quote;

import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;

/**
 * Makes a store and its witness name each other, or refuses them. The store's {@link Standing}
 * names the witness, and the witness's <i>head</i> record names the store.
 *
 * <ol>
 *   <li>A witness is <i>begun</i> with a new token, and is {@code filling}. The standing then names
 *       it, which stops every node at its next write. Only after that is it filled and made {@code
 *       ready}, so it misses nothing that was granted without it.
 *   <li>The end with the higher generation is the later one. A store that names an earlier witness
 *       than the one at hand has lost writes.
 *   <li>A witness that the store does not name is begun afresh only at the address that the store
 *       names, so one that was replaced stays out.
 *   <li>Every step can be cut off, and is finished by whichever node comes next.
 * </ol>
 */
final class Pact {
  /** Where the witness keeps its head. */
  static final String GROUP = "witness";

  static final String ROLE = "main";

  /** Agreeing takes four steps at most, unless other nodes are at the same work. */
  private static final int MAX_STEPS = 16;

  private final Store store;
  private final Store witness;
  private final Leveller leveller;
  private final Host host;

  /** The store's identity: as configured, or else once this process has agreed. Until then null. */
  private String storeId;

  /** The token that this process last agreed on, or null. */
  private String agreed;

  /** What both ends were last found to name, unless they have been refused since. */
  private volatile String token;

  Pact(Store store, Store witness, Leveller leveller, Host host, String storeId) {
    this.store = store;
    this.witness = witness;
    this.leveller = leveller;
    this.host = host;
    this.storeId = storeId;
  }

  /** What a standing must name for a write under it to count. */
  String token() {
    String known = token;
    return known == null ? agree() : known;
  }

  /** Brings both ends to name each other, rebuilding either if it must, and returns the token. */
  synchronized String agree() {
    List<String> found = find();
    for (int steps = 0; steps < MAX_STEPS; steps++) {
      NivisException refusal = null;
      try {
        if (step(found.get(0), Json.record(found.get(1)), new Standing(found.get(2)))) {
          storeId = Json.record(found.get(1)).text("token");
          agreed = Json.record(found.get(0)).text("token");
          token = agreed;
          return token;
        }
      } catch (NivisException cause) {
        refusal = cause;
      }
      token = null;
      // A refusal may rest on two readings between which another node took a step.
      List<String> before = found;
      found = find();
      if (refusal != null && found.equals(before)) {
        throw refusal;
      }
    }
    throw UNAVAILABLE.error("the witness %s keeps changing; try again", witness.address());
  }

  private List<String> find() {
    return Arrays.asList(
        witness.read(GROUP, ROLE), store.read(META, Identity.KEY), store.read(META, Standing.KEY));
  }

  /** Says whether the two agree, and otherwise takes one step towards that. */
  private boolean step(String headText, Json found, Standing standing) {
    standing.demandOpen(store);
    Json head = Json.record(headText);
    // A process without the witness may have given an emptied store a new identity. That counts for
    // nothing until it is claimed.
    boolean isStray =
        head != null
            && found != null
            && found.flag("unclaimed")
            && !found.text("token").equals(head.object("identity").text("token"))
            && store.isUnused();
    Json identity = isStray ? null : found;
    String state = head == null ? "removed" : head.text("state");
    if (head != null) {
      checkHead(head, identity, standing);
    }
    if (!state.matches("filling|ready")) {
      begin(headText, identity, standing);
    } else if (identity == null) {
      restoreIdentity(head);
    } else if (head.text("token").equals(standing.witness())) {
      if (state.equals("ready")) {
        leveller.copyFacts();
        if (agreed == null) {
          noteAddresses(standing.witness());
        }
        return true;
      }
      leveller.level().run();
      Predicate<Json> isSame =
          now ->
              now != null
                  && now.text("token").equals(head.text("token"))
                  && now.text("state").equals(state);
      witness.update(GROUP, ROLE, now -> isSame.test(now) ? now.put("state", "ready") : null);
    } else if (head.number("generation") > standing.generation()) {
      if (state.equals("ready")) {
        leveller.level().run();
      }
      name(head);
    } else {
      begin(headText, identity, standing);
    }
    return false;
  }

  /** Records how this process reaches both ends, so that either is known again once it is empty. */
  private void noteAddresses(String named) {
    Json ours = new Json().put("token", named).put("at", witness.address());
    Standing.update(
        store, old -> named.equals(old.witness()) ? old.record.put("witness", ours) : null);
    // A move may have given the head the address of its target.
    Predicate<Json> isOurs =
        head -> head != null && head.text("token").equals(named) && !head.has("seal");
    witness.update(
        GROUP, ROLE, head -> isOurs.test(head) ? head.put("store", store.address()) : null);
  }

  /** Refuses the witness of another store, and of one that has taken this one's place. */
  private void checkHead(Json head, Json identity, Standing standing) {
    if (head.has("seal") && !store.address().equals(head.text("store"))) {
      Json seal = head.object("seal");
      if (!standing.record.has("arrival")
          || standing.record.object("arrival").number("id") != seal.number("id")) {
        throw Standing.moved(store, seal);
      }
    }
    String id = head.object("identity").text("token");
    if (identity == null && head.text("state").equals("removed")) {
      throw CONFLICT.error(
          "%s is empty, and %s was given up as the witness of %s, so it lacks the latest grants;"
              + " correct either DataSource or, if the store has no witness now, run `nivis store"
              + " recover`",
          store.address(), witness.address(), quote(head.text("store")));
    } else if (identity != null && !identity.text("token").equals(id)) {
      throw CONFLICT.error(
          "%s is the witness of %s, which has the id %s, and %s is another store; correct either"
              + " DataSource, since each store needs a witness of its own",
          witness.address(), quote(head.text("store")), quote(id), store.address());
    }
  }

  private void restoreIdentity(Json head) {
    Json identity = head.object("identity");
    if (head.text("state").equals("filling")) {
      throw CONFLICT.error(
          "%s was emptied before its witness had been filled, so IDs would repeat; run `nivis store"
              + " recover` with store_id = %s",
          store.address(), quote(identity.text("token")));
    } else if (!identity.text("token").equals(storeId)) {
      throw CONFLICT.error(
          "%s is empty, and %s is the witness of %s; correct the DataSource or, if that store was"
              + " emptied, set storeId(%s) to have it rebuilt",
          store.address(),
          witness.address(),
          quote(head.text("store")),
          quote(identity.text("token")));
    }
    store.raiseFormat();
    store.update(
        META,
        Identity.KEY,
        old -> old == null || old.flag("unclaimed") ? Identity.fromCopy(identity) : null);
  }

  /** Makes the standing name {@code head}, unless it names a later one. */
  private void name(Json head) {
    Json named = new Json().put("token", head.text("token")).put("at", witness.address());
    long generation = head.number("generation");
    store.raiseFormat();
    Standing.update(
        store,
        old ->
            old.generation() >= generation
                ? null
                : old.record.put("witness", named).put("generation", generation));
  }

  private void begin(String headText, Json identity, Standing standing) {
    Json old = Json.record(headText);
    try {
      checkMayBegin(old, identity, standing);
    } catch (NivisException refusal) {
      // A witness that was replaced lacks the latest grants, so it must never rebuild the store.
      if (refusal.code() == CONFLICT
          && old != null
          && old.number("generation") < standing.generation()) {
        witness.swap(GROUP, ROLE, headText, old.put("state", "removed").toString());
      }
      throw refusal;
    }
    // If both DataSources reach one database, the witness now has an identity too.
    Json ours = identity == null ? Identity.establish(store, host) : identity;
    if (Identity.read(witness) != null || witness.hasCounters()) {
      throw CONFLICT.error(
          "%s is itself in use as a store, so it cannot be a witness; use an empty database on"
              + " another server",
          witness.address());
    }
    witness.raiseFormat();
    Standing.update(witness, its -> its.record.put("is_witness", true));
    Json head =
        Json.record()
            .put("token", String.format("%016x", host.token()))
            .put(
                "generation",
                Math.max(standing.generation(), old == null ? 0 : old.number("generation")) + 1)
            .put("state", "filling")
            .put("store", store.address())
            .put("identity", Identity.copy(ours));
    witness.swap(GROUP, ROLE, headText, head.toString());
  }

  private void checkMayBegin(Json head, Json identity, Standing standing) {
    if (standing.witness() != null) {
      String at = standing.record.object("witness").text("at");
      if (head != null && head.text("token").equals(standing.witness())) {
        throw CONFLICT.error(
            "%s has gone back to before its witness was removed, and neither knows what was granted"
                + " since; run `nivis store sync --remove`, and then `nivis store recover`",
            store.address());
      } else if (!at.equals(witness.address()) && !standing.witness().equals(agreed)) {
        throw CONFLICT.error(
            "the witness of %s is %s, and this node has %s; correct witness() or, to change the"
                + " witness for every node, run `nivis store sync --replace`",
            store.address(), quote(at), witness.address());
      }
    } else if (standing.isLost()) {
      throw standing.loss(store);
    } else if (agreed != null || standing.generation() > 0 || !store.isUnused()) {
      throw CONFLICT.error(
          "%s is in use and has no witness, but this node has %s; add it with `nivis store sync`,"
              + " or remove witness()",
          store.address(), witness.address());
    } else if (storeId != null) {
      Identity.demand(store, identity, storeId);
    }
  }
}
