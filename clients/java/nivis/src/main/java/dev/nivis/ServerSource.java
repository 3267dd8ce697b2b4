package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Supplier;

/** Borrows grants from nivis servers, which hold all the settings and make all the decisions. */
final class ServerSource implements Source {
  final Servers servers;
  private final Host host;
  private final Threads threads;
  private Json holder;

  ServerSource(Servers servers, Host host, Threads threads) {
    this.host = host;
    this.threads = threads;
    this.servers = servers;
  }

  /** Its answer is {@code text} for a generator that only a {@link Text} can serve. */
  @Override
  public String kind(String name) {
    return servers.call(
        "/v1/generators/" + Servers.encode(name),
        null,
        reply -> {
          String kind = reply.text("kind");
          return kind.matches("order|serial") || !reply.flag("text") ? kind : "text";
        });
  }

  /** Only a first loan tells what a generator is like, so this borrows one. */
  @Override
  public Recipe define(String name, String kind) {
    if (!kind.matches("snowflake|gene|segment")) {
      return null;
    }
    Loan loan = servers.call(path(name), () -> claim(kind), reply -> new Loan(reply, kind));
    if (loan.layout == null && loan.runs.isEmpty()) {
      return null;
    }
    Settings settings = Settings.kind(kind);
    if (loan.layout != null) {
      settings = settings.set("layout", loan.layout).set("epoch", loan.layout.epoch());
      // The gene's whole field, as a number of shards, is the same as no setting.
      boolean hasShards = loan.shards > 0 && loan.shards != loan.layout.geneMask + 1;
      settings = hasShards ? settings.set("shards", loan.shards) : settings;
    }
    Recipe recipe = new Recipe(name, settings);
    recipe.loan = loan;
    if (recipe.range != null) {
      Loan.Run run = loan.runs.get(0);
      recipe.range.isStrict = false;
      recipe.range.stride = new Stride(run.increment, run.first % run.increment);
    }
    return recipe;
  }

  static String path(String name) {
    return "/v1/grants/" + Servers.encode(name);
  }

  /** The body of one attempt to borrow. The host's name is looked up once, and not before this. */
  synchronized Json claim(String kind) {
    holder = holder == null ? Host.holder() : holder;
    return holder.copy().put("kind", kind).put("nonce", Long.toHexString(host.token()));
  }

  /** Borrows again. {@code drawn} values were issued since the loan {@code before}. */
  Loan borrow(Recipe recipe, Loan before, long drawn, String lastId) {
    Supplier<Json> body =
        () -> {
          Json claim = claim(recipe.kind).put("drawn", drawn);
          claim.put("elapsed_ms", (System.nanoTime() - before.arrivedAt) / 1_000_000);
          return lastId == null ? claim : claim.put("last_id", lastId);
        };
    return servers.round(path(recipe.name), body, reply -> new Loan(reply, recipe.kind));
  }

  static NivisException changed() {
    return CONFLICT.error(
        "the servers now make its IDs in another way; see that all are on one store, and start"
            + " this process again");
  }

  @Override
  public Lease lease(Recipe recipe) {
    return new ServerLease(this, recipe, host, threads);
  }

  @Override
  public long[] strangers(Recipe recipe, long[] ids) {
    throw CONFIG.error("strangers reads the store; open a Nivis on its DataSource for that");
  }

  @Override
  public Counter counter(Recipe recipe, String name, Counter.Holder keeper) {
    return new Counter() {
      private Loan latest = recipe.loan;
      private final Deque<Loan.Run> runs = new ArrayDeque<>(latest.runs);

      @Override
      public long prepare() {
        return Long.MAX_VALUE;
      }

      @Override
      public long step() {
        return 0;
      }

      @Override
      public Range take(long drawn) {
        if (runs.isEmpty() && !latest.runs.isEmpty()) {
          latest = borrow(recipe, latest, drawn, null);
          runs.addAll(latest.runs);
        }
        // One that does not fit stays at the head, so that nothing more is borrowed.
        Loan.Run run = runs.peek();
        Stride stride = recipe.range.stride;
        if (run == null
            || run.increment != stride.increment
            || run.first % run.increment != stride.offset) {
          throw changed();
        }
        runs.remove();
        return new Range(stride.index(run.first), stride.index(run.first) + run.count);
      }
    };
  }
}
