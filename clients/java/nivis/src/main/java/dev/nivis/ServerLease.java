package dev.nivis;

import static dev.nivis.Words.quote;

import java.util.OptionalLong;

/**
 * Holds a worker id that a server has lent.
 *
 * <p>The generator's clock is the time in the latest reply, plus the monotonic time since. So this
 * host's wall clock does not matter, and no reading is ever in doubt.
 */
final class ServerLease implements Lease {
  private final ServerSource source;
  private final Recipe recipe;
  private final WindowRules rules;
  private final Host host;

  /** The clock, less the monotonic one. Until a window sets it, it serves only for the status. */
  private volatile long offsetMs = System.currentTimeMillis() - Clocks.SYSTEM.mono();

  /** Whether a loan came in another layout. Asking again would only use up worker ids. */
  private boolean hasChanged;

  private Loan latest;
  private String handle;
  private long turn;
  private long issued;
  private long issuedAtLoan;
  private long firstUnused;

  ServerLease(ServerSource source, Recipe recipe, Host shared, Threads threads) {
    this.source = source;
    this.recipe = recipe;
    rules = recipe.window;
    rules.maxSkewMs = Long.MAX_VALUE / 4;
    Clocks clocks = new Clocks(() -> Clocks.SYSTEM.mono() + offsetMs, System::nanoTime);
    // With a thread each, a request that hangs holds up no other generator's.
    host = shared.with(clocks, threads.new Runner("lease"));
  }

  @Override
  public Host host(Host shared) {
    return host;
  }

  @Override
  public OptionalLong sourceTime() {
    return OptionalLong.empty();
  }

  @Override
  public void used(long issued, long firstUnused) {
    this.issued = issued;
    this.firstUnused = firstUnused;
  }

  /** The highest ID of the latest tick that was used. A server reads only the tick from it. */
  private String lastId() {
    Layout layout = recipe.layout;
    long worker = Layout.spread(latest.grant.worker, layout.workerMask);
    long time = layout.timeBits(firstUnused - rules.tickMs);
    return issued == 0 ? null : Long.toString(time | worker | layout.sequenceMask);
  }

  @Override
  public Grant claim(long now, long firstUnused) {
    if (hasChanged) {
      throw ServerSource.changed();
    }
    Loan loan =
        latest == null
            ? recipe.loan
            : source.borrow(recipe, latest, issued - issuedAtLoan, lastId());
    turn = 0;
    hasChanged = !fits(loan);
    if (hasChanged) {
      giveBack(loan.handle(), false);
      throw ServerSource.changed();
    }
    Grant grant = accept(loan);
    if (handle != null) {
      Words.LOG.info("worker " + grant.worker + " of " + quote(recipe.name) + ": borrowed");
    }
    return grant;
  }

  private boolean fits(Loan loan) {
    return loan.layout.equals(recipe.layout) && loan.shards == recipe.loan.shards;
  }

  private Grant accept(Loan loan) {
    if (!fits(loan)) {
      throw ServerSource.changed();
    }
    latest = loan;
    issuedAtLoan = issued;
    handle = loan.handle();
    if (handle != null) {
      offsetMs = loan.reply.number("now") - Math.floorDiv(loan.arrivedAt, 1_000_000L);
    }
    return loan.grant;
  }

  private Json nextTurn(String window, boolean isUsed) {
    Json body = new Json().put("handle", window).put("turn", ++turn);
    return isUsed && issued > 0 ? body.put("last_id", lastId()) : body;
  }

  @Override
  public Grant renew(long horizon) {
    String path = ServerSource.path(recipe.name) + "/renew";
    try {
      return accept(
          source.servers.round(path, () -> nextTurn(handle, true), r -> new Loan(r, recipe.kind)));
    } catch (NivisException refusal) {
      if (refusal.code() != NivisException.Code.STALE_GRANT) {
        throw refusal;
      }
      handle = null;
      return null;
    }
  }

  @Override
  public void release(long firstUnused) {
    if (latest == null) {
      accept(recipe.loan);
    }
    giveBack(handle, true);
    handle = null;
  }

  /** It asks each server once, so that an outage does not hold up the end of the process. */
  private void giveBack(String window, boolean isUsed) {
    try {
      if (window != null) {
        String path = ServerSource.path(recipe.name) + "/release";
        source.servers.round(path, () -> nextTurn(window, isUsed), reply -> reply);
      }
    } catch (NivisException failure) {
      Words.LOG.info(
          "the worker id of " + quote(recipe.name) + " is left to lapse: " + failure.getMessage());
    }
  }
}
