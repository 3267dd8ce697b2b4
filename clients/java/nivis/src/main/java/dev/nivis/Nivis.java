package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.quote;

import java.nio.file.Path;
import java.security.SecureRandom;
import java.time.Clock;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import javax.sql.DataSource;

/**
 * A store and the generators on it. No ID leaves it before the store has durably granted it, so IDs
 * are unique among all processes on that store, whether they run Java or the nivis program.
 *
 * <pre>{@code
 * try (Nivis nivis = Nivis.open(dataSource)) {
 *   Snowflake ids = nivis.snowflake("snowflake");
 *   long id = ids.nextId();
 * }
 * }</pre>
 *
 * <p>Open one for the life of the application, and share it between threads. It keeps one
 * connection and four daemon threads. Callers never talk to the store themselves, so they may ask
 * for IDs inside a transaction, and a rollback takes nothing back.
 *
 * <p>A generator's name means, in this order: what {@link Builder#generator} configured, what the
 * store has recorded, a built-in generator, or a tag of the table of segments. Each kind has a
 * built-in generator of its own name. The first call for a name starts the generator, which blocks
 * on the store and, if every worker id is taken, for up to two minutes. Later calls return the same
 * object at once. Every failure is a {@link NivisException}.
 *
 * <p>One that is made by {@link #connect} needs no database. It borrows its grants from nivis
 * servers, whose configuration says what each name means.
 */
public final class Nivis implements AutoCloseable {
  /** A larger batch is more likely a slip than a wish. */
  private static final int MAX_BATCH = 10_000_000;

  private final Threads threads = new Threads();
  private final Threads.Runner refilling = threads.new Runner("ranges");
  private final List<Consumer<String>> listeners = new CopyOnWriteArrayList<>();
  private final Ticker ticker = new Ticker();
  private final List<Session> sessions = new CopyOnWriteArrayList<>();
  private final Host host;
  private final Source source;
  private final String storeId;

  // These are null unless it is connected to servers.
  private final Access access;
  private final Servers servers;
  private final Thread exitHook;

  private final Map<String, Object> generators = new ConcurrentHashMap<>();
  private final Map<String, CompletableFuture<Object>> starting = new ConcurrentHashMap<>();

  // The lock on the first of these guards them all.
  private final List<WindowDriver> windows = new ArrayList<>();
  private final Map<String, RangeDriver> tags = new HashMap<>();
  private final List<Serial> serials = new ArrayList<>();
  private final Map<String, Text> texts = new HashMap<>();
  private volatile boolean isClosed;

  private Nivis(Access access, long timeoutMs, boolean releasesAtExit) {
    this.access = access;
    storeId = null;
    host = new Host(Clocks.SYSTEM, timeoutMs, null, refilling, new SecureRandom()::nextLong);
    servers = new Servers(access, timeoutMs, threads);
    source = new ServerSource(servers, host, threads);
    threads.pool("ticker", 1).execute(ticker);
    exitHook = new Thread(this::giveBack, "nivis-exit");
    if (releasesAtExit) {
      unlessExiting(() -> Runtime.getRuntime().addShutdownHook(exitHook));
    }
  }

  private static void unlessExiting(Runnable change) {
    try {
      change.run();
    } catch (IllegalStateException exiting) {
      Words.LOG.fine("the process is already ending");
    }
  }

  private Nivis(StoreOptions options, long timeoutMs) {
    access = null;
    servers = null;
    exitHook = null;
    Threads.Runner leasing = threads.new Runner("leases");
    host = new Host(options.clocks, timeoutMs, leasing, refilling, new SecureRandom()::nextLong);
    try {
      for (DataSource dataSource : Arrays.asList(options.dataSource, options.witness)) {
        if (dataSource != null) {
          sessions.add(new Session(dataSource, options.keepsConnection, threads));
        }
      }
      Watch watch =
          refilling.call(
              host.timeoutMs, () -> new Watch(options.open(sessions, host), host, options.region));
      storeId = watch.identity.text("token");
      if (options.storeId != null) {
        Identity.demand(watch.store, watch.identity, options.storeId);
      }
      source =
          new StoreSource(
              watch, host, Host.holder(), new TreeMap<>(options.generators), options.hasBuiltins);
      threads.new Runner("watch").chore(watch::beat).accept(Watch.FIRST_BEAT_MS);
      threads.pool("ticker", 1).execute(ticker);
    } catch (RuntimeException | Error failure) {
      close();
      throw failure;
    }
  }

  /**
   * Opens the store in a MySQL, MariaDB, PostgreSQL or H2 database, and makes its tables if they
   * are missing.
   *
   * @throws NivisException if the database cannot be reached, may lose commits, or lacks tables
   *     that this account may not make. In the last case the message holds the statements to run.
   */
  public static Nivis open(DataSource dataSource) {
    return builder().dataSource(dataSource).open();
  }

  /**
   * Borrows grants from nivis servers, so that this process needs no database. Nothing is sent
   * until a generator is asked for. Worker ids are given back at {@link #close}, or else at exit.
   *
   * @param servers base URLs between commas, such as {@code http://a:8080,http://b:8080}. All must
   *     be on one store.
   * @see Builder#token
   */
  public static Nivis connect(String servers) {
    return builder().servers(servers).open();
  }

  /** Returns a way to open one with settings. */
  public static Builder builder() {
    return new Builder();
  }

  /**
   * Returns the statements that make the tables, for a migration tool or an administrator.
   *
   * @param database {@code mysql}, {@code mariadb}, {@code postgresql} or {@code h2}
   */
  public static String schema(String database) {
    Dialect dialect = Dialect.of(String.valueOf(database));
    return Schema.text(dialect, dialect.segments(null));
  }

  /**
   * Returns the store's identity, which {@link Builder#storeId} takes.
   *
   * @throws NivisException {@code CONFIG} if it is connected to servers
   */
  public String storeId() {
    if (storeId == null) {
      throw CONFIG.error("a connected Nivis has no storeId; run `nivis store info` on a server");
    }
    return storeId;
  }

  /** Returns the servers that it is connected to. There are none if it was opened on a store. */
  public List<String> servers() {
    return access == null ? Collections.emptyList() : access.servers;
  }

  /**
   * Returns the generator with this name, whatever its kind: a {@link Snowflake}, {@link Gene},
   * {@link Order}, {@link Segment} or {@link Serial}. If it is connected to servers, any other
   * kind, and any generator with a text form, is a {@link Text}.
   */
  public Object generator(String name) {
    Object known = name == null ? null : generators.get(name);
    if (isClosed) {
      throw NivisException.closed();
    } else if (known != null) {
      return known;
    }
    checkName(name);
    String kind;
    try {
      kind = ask(() -> source.kind(name));
    } catch (NivisException failure) {
      throw failure.in("generator " + quote(name));
    }
    switch (kind) {
      case "snowflake":
        return snowflake(name);
      case "gene":
        return gene(name);
      case "order":
        return order(name);
      case "segment":
        return segment(name);
      case "serial":
        return serial(name);
      default:
        return generator(name, Text.class, none -> text(name));
    }
  }

  /** A store is asked on a background thread. Requests to servers have threads of their own. */
  private <T> T ask(Supplier<T> question) {
    return servers != null ? question.get() : refilling.call(host.timeoutMs, question::get);
  }

  /** Returns the status of each generator that has started, by name. It touches no store. */
  public Map<String, Status> statuses() {
    Map<String, Status> all = new TreeMap<>();
    generators.forEach((name, generator) -> all.put(name, status(generator)));
    return all;
  }

  private static Status status(Object generator) {
    if (generator instanceof Snowflake) {
      return ((Snowflake) generator).status();
    } else if (generator instanceof Gene) {
      return ((Gene) generator).status();
    } else if (generator instanceof Order) {
      return ((Order) generator).status();
    } else if (generator instanceof Text) {
      return ((Text) generator).status();
    }
    return generator instanceof Segment
        ? ((Segment) generator).status()
        : ((Serial) generator).status();
  }

  /**
   * Calls {@code listener} with the name of each generator that has started, and of each that
   * starts later. It may hear of one twice, and runs on the thread that starts the generator.
   */
  public void onStart(Consumer<String> listener) {
    listeners.add(listener);
    generators.keySet().forEach(listener);
  }

  /** Returns the generator of Snowflake IDs with this name. */
  public Snowflake snowflake(String name) {
    return generator(name, Snowflake.class, this::packed);
  }

  /** Returns the generator of gene IDs with this name. */
  public Gene gene(String name) {
    return generator(name, Gene.class, recipe -> new Gene(packed(recipe), recipe.shards));
  }

  /** Returns the generator of order numbers with this name. */
  public Order order(String name) {
    return generator(
        name,
        Order.class,
        recipe -> recipe == null ? new Order(text(name)) : new Order(window(recipe), recipe));
  }

  /**
   * Returns the generator of segment IDs, or the tag, with this name.
   *
   * @param name a generator or a tag. {@code segment:TAG} means the tag even where a generator is
   *     called the same, as the built-in {@code order} is.
   */
  public Segment segment(String name) {
    Function<Recipe, RangeDriver> driver =
        recipe ->
            tags.computeIfAbsent(recipe.space, tag -> new RangeDriver(recipe, tag, source, host));
    return generator(
        name,
        Segment.class,
        recipe ->
            recipe == null
                ? new Segment(text(name))
                : whileOpen(() -> new Segment(driver.apply(recipe))));
  }

  /** Returns the generator of serials with this name. */
  public Serial serial(String name) {
    return generator(
        name,
        Serial.class,
        recipe ->
            recipe == null
                ? new Serial(text(name))
                : register(serials, new Serial(recipe, source, host)));
  }

  /**
   * Returns a way to fetch the IDs of any of the servers' generators as text. It borrows nothing,
   * so it also works where the servers do not lend.
   *
   * @throws NivisException {@code CONFIG} unless it is connected to servers
   */
  public Text text(String name) {
    if (servers == null) {
      throw CONFIG.error("text() fetches IDs from a nivis server; use Nivis.connect for that");
    }
    return whileOpen(
        () -> texts.computeIfAbsent(checkName(name), checked -> new Text(servers, checked)));
  }

  private static String checkName(String name) {
    Recipe.checkName(name == null ? null : name.replaceFirst("^" + StoreSource.TAG, ""));
    return name;
  }

  /**
   * Starts a generator once, however many callers ask together. A start that fails is forgotten.
   */
  private <T> T generator(String name, Class<T> type, Function<Recipe, T> start) {
    Object known = name == null ? null : generators.get(name);
    if (isClosed) {
      throw NivisException.closed();
    } else if (type.isInstance(known)) {
      return type.cast(known);
    }
    checkName(name);
    String kind = type.getSimpleName().toLowerCase(Locale.ROOT);
    String key = kind + " " + name;
    CompletableFuture<Object> ours = new CompletableFuture<>();
    CompletableFuture<Object> theirs = starting.putIfAbsent(key, ours);
    try {
      if (theirs != null) {
        return type.cast(new Wait(Long.MAX_VALUE).on(theirs));
      } else if (!type.isInstance(generators.get(name))) {
        Recipe recipe = ask(() -> source.define(name, kind));
        if (recipe == null && known != null) {
          throw INVALID_INPUT.error(
              "it is in use as a %s; ask for it as that", known.getClass().getSimpleName());
        }
        generators.put(name, start.apply(recipe));
        ours.complete(generators.get(name));
        listeners.forEach(listener -> listener.accept(name));
      }
      ours.complete(generators.get(name));
      return type.cast(generators.get(name));
    } catch (NivisException failure) {
      ours.completeExceptionally(failure);
      throw failure.in("generator " + quote(name));
    } finally {
      starting.remove(key, ours);
      ours.cancel(false);
    }
  }

  private Snowflake packed(Recipe recipe) {
    return new Snowflake(
        window(recipe), recipe.layout, ids -> ask(() -> source.strangers(recipe, ids)));
  }

  private WindowDriver window(Recipe recipe) {
    Lease lease = whileOpen(() -> source.lease(recipe));
    WindowDriver driver = register(windows, new WindowDriver(recipe, lease, host));
    driver.start();
    try {
      driver.awaitFirstGrant();
    } catch (NivisException failure) {
      driver.close();
      whileOpen(() -> windows.removeIf(WindowDriver::isReleased));
      throw failure;
    }
    // An injected clock is read for each ID, so that a test sees its every move.
    if (recipe.layout != null && !recipe.window.isPrecise && host.clocks == Clocks.SYSTEM) {
      ticker.add(driver);
    }
    return driver;
  }

  private <T> T register(List<T> list, T item) {
    whileOpen(() -> list.add(item));
    return item;
  }

  private <T> T whileOpen(Supplier<T> work) {
    synchronized (windows) {
      if (isClosed) {
        throw NivisException.closed();
      }
      return work.get();
    }
  }

  static int checkCount(int count) {
    if (count < 0 || count > MAX_BATCH) {
      throw INVALID_INPUT.error("a batch of %d does not fit; ask for 0 to %d", count, MAX_BATCH);
    }
    return count;
  }

  /**
   * Stops every generator for good, gives back the worker ids and the connection, and ends the
   * threads. If the store does not answer within the timeout, the worker ids come free by
   * themselves after a window. It never closes the {@code DataSource}, and may be called again.
   */
  @Override
  public synchronized void close() {
    synchronized (windows) {
      if (isClosed) {
        return;
      }
      isClosed = true;
    }
    // An interrupt from before the call must not keep the worker ids from being given back.
    boolean wasInterrupted = Thread.interrupted();
    tags.values().forEach(RangeDriver::close);
    serials.forEach(Serial::close);
    wasInterrupted |= !release(WindowDriver::close);
    if (servers != null) {
      servers.close();
      unlessExiting(() -> Runtime.getRuntime().removeShutdownHook(exitHook));
    }
    wasInterrupted |= !threads.stop(sessions);
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Runs at exit. It does not close, since other hooks run beside it and may still want IDs. */
  void giveBack() {
    release(WindowDriver::giveBack);
  }

  /** Waits until the worker ids are given back. Returns false if the caller was interrupted. */
  private boolean release(Function<WindowDriver, CountDownLatch> how) {
    List<CountDownLatch> all;
    synchronized (windows) {
      all = windows.stream().map(how).collect(Collectors.toList());
    }
    Wait wait = new Wait(host.timeoutMs);
    try {
      for (CountDownLatch released : all) {
        released.await(wait.leftNanos(), TimeUnit.NANOSECONDS);
      }
      return true;
    } catch (InterruptedException e) {
      return false;
    }
  }

  /** The settings of a {@link Nivis}. They mirror the top-level keys of a configuration file. */
  public static final class Builder {
    private final StoreOptions options = new StoreOptions();
    private long timeoutMs = 5000;

    private String servers;
    private String token;
    private Path authority;
    private boolean releasesAtExit = true;

    private Builder() {}

    /**
     * Names nivis servers to borrow from, as {@link Nivis#connect} does, in place of a store. Only
     * {@link #token}, {@link #authority}, {@link #releaseAtExit} and {@link #timeout} go with it.
     */
    public Builder servers(String servers) {
      this.servers = Objects.requireNonNull(servers, "servers");
      return this;
    }

    /** Sets the token that the servers want. Null or empty text means none. */
    public Builder token(String token) {
      this.token = token;
      return this;
    }

    /**
     * Sets whether a shutdown hook gives borrowed worker ids back, as it does by default. Turn it
     * off if a hook of your own takes IDs and then closes the {@link Nivis}: it would have to
     * borrow again, and so fail if no server answers.
     */
    public Builder releaseAtExit(boolean releases) {
      releasesAtExit = releases;
      return this;
    }

    /** Trusts the certificates in a PEM file, and no others, to vouch for the servers. */
    public Builder authority(Path pemFile) {
      authority = pemFile;
      return this;
    }

    /** Sets the database of the store. It must lead to the primary, never to a replica. */
    public Builder dataSource(DataSource dataSource) {
      options.dataSource = dataSource;
      return this;
    }

    /**
     * Adds a witness: an empty database on another server, which must grant every value too. Either
     * may then lose writes, as in a restore or a failover, and no ID repeats. A store that is
     * already in use gets its witness from {@code nivis store sync}.
     */
    public Builder witness(DataSource witness) {
      options.witness = witness;
      return this;
    }

    /** Configures a generator. A name that is also a kind replaces that built-in generator. */
    public Builder generator(String name, Settings settings) {
      if (Recipe.checkName(name).startsWith(StoreSource.TAG)) {
        throw CONFIG.error("%s: `segment:` always means a tag; drop it", quote(name));
      }
      options.generators.put(name, Objects.requireNonNull(settings, "settings"));
      return this;
    }

    /** Names Leaf's table, if it is not {@code leaf_alloc} on MySQL. The store records the name. */
    public Builder table(String name) {
      options.table = Table.checkName(name);
      return this;
    }

    /** Refuses any store, an empty one included, whose {@link Nivis#storeId()} is not this. */
    public Builder storeId(String id) {
      if (id == null || !id.trim().matches("\\p{XDigit}{16}")) {
        throw CONFIG.error(
            "%s is not 16 hexadecimal digits; copy the id from `nivis store info`", quote(id));
      }
      options.storeId = id.trim().toLowerCase(Locale.ROOT);
      return this;
    }

    /**
     * Makes the store one of several that never talk to each other, and still share no ID.
     *
     * @param index which one it is, counted from 0
     * @param count how many there are or may be later, from 2 to 1,024. It can never change.
     */
    public Builder region(int index, int count) {
      if (count < 2 || count > 1024 || index < 0 || index >= count) {
        throw CONFIG.error(
            "%d/%d is no region; use a count from 2 to 1024, and an index from 0 below it",
            index, count);
      }
      options.region = new Region(index, count);
      return this;
    }

    /** Sets whether each kind's name is a built-in generator. By default it is. */
    public Builder builtins(boolean enabled) {
      options.hasBuiltins = enabled;
      return this;
    }

    /** Accepts a database whose settings can lose commits in a crash, and so repeat IDs. */
    public Builder allowLossyStore(boolean allowed) {
      options.allowsLossy = allowed;
      return this;
    }

    /**
     * Sets whether one connection is kept, as it is by default. Otherwise one is borrowed for each
     * statement, and callers that empty the pool while they wait for an ID can time out. Turn it
     * off only for a pool of one.
     */
    public Builder keepConnection(boolean keeps) {
      options.keepsConnection = keeps;
      return this;
    }

    /** Sets the longest that a call waits for a grant or the clock. The default is 5 seconds. */
    public Builder timeout(Duration timeout) {
      if (timeout.compareTo(Duration.ofMillis(1)) < 0
          || timeout.compareTo(Duration.ofDays(1)) > 0) {
        throw CONFIG.error("the timeout %s does not fit; use 1ms to 1d", timeout);
      }
      timeoutMs = timeout.toMillis();
      return this;
    }

    /** Replaces the wall clock, for tests. Its zone is ignored. */
    public Builder clock(Clock clock) {
      return clock(clock, System::nanoTime);
    }

    /**
     * Replaces both clocks, for tests in which time passes. A wall clock that leaps ahead of the
     * monotonic one is taken to be wrong until the database agrees with it.
     *
     * @param clock the wall clock
     * @param nanoTime stands in for {@link System#nanoTime()}. Timeouts still pass in real time.
     */
    public Builder clock(Clock clock, LongSupplier nanoTime) {
      options.clocks = new Clocks(clock::millis, Objects.requireNonNull(nanoTime, "nanoTime"));
      return this;
    }

    /** Checks the settings and acts as {@link Nivis#open} or {@link Nivis#connect} does. */
    public Nivis open() {
      if (servers != null) {
        options.demandUnset();
        return new Nivis(new Access(servers, token, authority), timeoutMs, releasesAtExit);
      } else if (token != null || authority != null) {
        throw CONFIG.error("token() and authority() are for servers; name those with servers()");
      } else if (options.dataSource == null) {
        throw CONFIG.error(
            "there is no store; pass a DataSource to dataSource(), or set servers()");
      }
      options.check();
      return new Nivis(options, timeoutMs);
    }
  }
}
