package dev.nivis;

import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.span;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.nivis.Dialect.Fault;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.StringJoiner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import java.util.logging.Level;
import java.util.regex.Matcher;
import javax.sql.DataSource;

/**
 * One connection from the application's {@link DataSource}, and the statements that run on it.
 *
 * <ol>
 *   <li>Every statement commits by itself. A connection that is in somebody's transaction is
 *       refused, since a rollback there would take a grant back.
 *   <li>The connection is kept between statements. Callers that hold all the others while they wait
 *       for an ID would otherwise starve the refill that they wait for.
 *   <li>Nothing waits without a limit: neither for the pool, nor for a lock, nor for a reply.
 * </ol>
 */
final class Session {
  interface Work<T> {
    T run(PreparedStatement statement) throws SQLException;
  }

  private static final long CONNECT_MS = 10_000;
  private static final int REPLY_MS = 5000;

  /** A connection that was idle for longer is tested before it carries a write. */
  private static final long TRUSTED_IDLE_NANOS = 500_000_000;

  /** How many attempts to connect may be stuck in the driver at once. */
  private static final int MAX_CONNECTING = 8;

  private final DataSource dataSource;
  final boolean keepsConnection;
  private final ExecutorService connecting;
  private final Set<String> warned = ConcurrentHashMap.newKeySet();

  /** It is fair, so that a renewal waits for one statement of each other thread at most. */
  private final ReentrantLock lock = new ReentrantLock(true);

  /** Both are known once a connection has been made. */
  volatile Dialect dialect;

  volatile String address = "the store";

  /** Runs on each new connection before it is used, since it may lead to another server. */
  volatile Runnable onConnect = () -> {};

  private volatile Connection connection;
  private volatile boolean isClosed;
  private final CountDownLatch closed = new CountDownLatch(1);
  private final Deque<Dialect.Undo> undos = new ArrayDeque<>();
  private long usedAt;

  Session(DataSource dataSource, boolean keepsConnection, Threads threads) {
    this.dataSource = dataSource;
    this.keepsConnection = keepsConnection;
    connecting = threads.pool("connect", MAX_CONNECTING);
  }

  /** The rows of a query, as text. */
  List<String[]> query(String sql, Object... arguments) {
    return run(
        sql,
        arguments,
        false,
        statement -> {
          try (ResultSet result = statement.executeQuery()) {
            return rows(result);
          }
        });
  }

  private static List<String[]> rows(ResultSet result) throws SQLException {
    ResultSetMetaData columns = result.getMetaData();
    List<String[]> rows = new ArrayList<>();
    while (result.next()) {
      String[] row = new String[columns.getColumnCount()];
      for (int at = 1; at <= row.length; at++) {
        int type = columns.getColumnType(at);
        boolean isBinary =
            Dialect.isOneOf(type, Types.BINARY, Types.VARBINARY, Types.LONGVARBINARY, Types.BLOB);
        byte[] bytes = isBinary ? result.getBytes(at) : null;
        row[at - 1] = bytes != null ? new String(bytes, UTF_8) : result.getString(at);
      }
      rows.add(row);
    }
    return rows;
  }

  /** The result of {@code work}, or {@code instead} if it fails for this reason. */
  <T> T unless(Fault fault, T instead, Supplier<T> work) {
    try {
      return work.get();
    } catch (NivisException failure) {
      if (fault(failure.getCause()) != fault) {
        throw failure;
      }
      return instead;
    }
  }

  Fault fault(Throwable cause) {
    if (!(cause instanceof SQLException)) {
      return Fault.UNKNOWN;
    }
    SQLException failure = (SQLException) cause;
    // Before the first connection only the standard's state for a refused login can be known.
    boolean isRefused = String.valueOf(failure.getSQLState()).startsWith("28");
    return dialect != null ? dialect.sort(failure) : isRefused ? Fault.REFUSED : Fault.UNKNOWN;
  }

  <T> T run(String sql, Object[] arguments, boolean wantsKeys, Work<T> work) {
    lock.lock();
    try {
      Connection open = connection();
      T result;
      try (PreparedStatement statement =
          wantsKeys
              ? open.prepareStatement(sql, Statement.RETURN_GENERATED_KEYS)
              : open.prepareStatement(sql)) {
        if (dialect.queryTimeout() > 0) {
          statement.setQueryTimeout(dialect.queryTimeout());
        }
        for (int at = 0; at < arguments.length; at++) {
          statement.setObject(at + 1, arguments[at]);
        }
        demandAutoCommit(open);
        result = work.run(statement);
        demandAutoCommit(open);
      }
      return result;
    } catch (SQLException failure) {
      throw failed(failure);
    } finally {
      usedAt = System.nanoTime();
      try {
        if (isClosed || (!keepsConnection && lock.getHoldCount() == 1)) {
          giveBack();
        }
      } finally {
        lock.unlock();
      }
    }
  }

  private void demandAutoCommit(Connection open) throws SQLException {
    if (!open.getAutoCommit()) {
      throw shared(open);
    }
  }

  /** The transaction belongs to whoever began it, so the connection goes back without a reset. */
  private NivisException shared(Connection open) throws SQLException {
    connection = null;
    undos.clear();
    open.close();
    return STORE.error(
        "the DataSource of %s gave a connection that is in another's transaction, whose rollback"
            + " would take grants back; pass a pool, or one that makes a new connection each time",
        address);
  }

  private NivisException failed(SQLException failure) {
    Fault fault = fault(failure);
    String message = address + ": " + failure.getMessage();
    if (fault == Fault.UNKNOWN) {
      // A pool would otherwise hand out a broken connection, or one to a demoted server, again.
      discard();
    } else if (fault == Fault.NO_ACCESS) {
      message += "; grant this account SELECT, INSERT and UPDATE on the tables of Nivis.schema()";
    } else if (fault == Fault.NO_COLUMN) {
      message += "; if `nivis store move` has sealed it, point the DataSource at the new store";
    }
    boolean isPassing = fault == Fault.UNKNOWN || fault == Fault.LOCKED;
    return new NivisException(isPassing ? UNAVAILABLE : STORE, message, failure);
  }

  private Connection connection() throws SQLException {
    boolean isIdle = connection != null && System.nanoTime() - usedAt > TRUSTED_IDLE_NANOS;
    if (isIdle && !connection.isValid(REPLY_MS / 1000)) {
      discard();
    }
    if (connection == null && !isClosed) {
      connection = borrow();
      try {
        prepare(connection);
        usedAt = System.nanoTime();
        onConnect.run();
      } catch (RuntimeException refusal) {
        giveBack();
        throw refusal;
      } catch (SQLException failure) {
        discard();
        throw failure;
      }
    }
    if (isClosed || connection == null) {
      throw NivisException.closed();
    }
    return connection;
  }

  /** Asks on a thread of its own, since a pool or a driver may wait for good. */
  private Connection borrow() throws SQLException {
    CompletableFuture<Connection> outcome = new CompletableFuture<>();
    Future<?> attempt;
    try {
      attempt = connecting.submit(() -> connectFor(outcome));
    } catch (RejectedExecutionException e) {
      throw isClosed ? NivisException.closed() : notConnected();
    }
    try {
      outcome.get(CONNECT_MS, TimeUnit.MILLISECONDS);
    } catch (ExecutionException e) {
      if (e.getCause() instanceof SQLException) {
        throw (SQLException) e.getCause();
      }
      throw NivisException.of(e.getCause());
    } catch (InterruptedException | TimeoutException e) {
      if (outcome.cancel(false) || outcome.isCompletedExceptionally()) {
        attempt.cancel(true);
        throw notConnected();
      }
    }
    return outcome.join();
  }

  private Void connectFor(CompletableFuture<Connection> outcome) throws SQLException {
    try {
      Connection made = dataSource.getConnection();
      if (!outcome.complete(made)) {
        made.close();
      }
    } catch (SQLException | RuntimeException | LinkageError failure) {
      outcome.completeExceptionally(failure);
    }
    return null;
  }

  private NivisException notConnected() {
    return UNAVAILABLE.error(
        "the DataSource of %s gave no connection in %s; check the server, and the size of the pool",
        address, span(CONNECT_MS));
  }

  private void prepare(Connection open) throws SQLException {
    int oldTimeout = open.getNetworkTimeout();
    open.setNetworkTimeout(Runnable::run, REPLY_MS);
    undos.push(() -> open.setNetworkTimeout(Runnable::run, oldTimeout));
    if (dialect == null) {
      DatabaseMetaData about = open.getMetaData();
      address = address(about.getURL(), about.getUserName());
      dialect = Dialect.of(about.getDatabaseProductName());
    }
    // A driver's own flag misses a transaction that was begun in SQL, so the server is asked.
    if (dialect.hasWork(open)) {
      open.setNetworkTimeout(Runnable::run, oldTimeout);
      throw shared(open);
    }
    if (!open.getAutoCommit()) {
      open.setAutoCommit(true);
      undos.push(() -> open.setAutoCommit(false));
    }
    undos.push(dialect.prepare(open));
  }

  /** A JDBC URL as other nodes of nivis write it: with its user and port, and with no options. */
  static String address(String url, String user) {
    String plain = String.valueOf(url).replaceFirst("^jdbc:", "").replaceFirst("(?s)[?;].*", "");
    Matcher parts =
        java.util.regex.Pattern.compile("(mysql|mariadb|postgresql)[^/]*//(?:.*@)?([^/]*)(/.*)?")
            .matcher(plain);
    if (!parts.matches()) {
      return plain;
    }
    boolean isPostgres = parts.group(1).equals("postgresql");
    StringJoiner hosts = new StringJoiner(",");
    for (String host : parts.group(2).replaceAll("(?i)password=[^,)]*", "").split(",", -1)) {
      hosts.add(host.matches(".*:[0-9]+") ? host : host + (isPostgres ? ":5432" : ":3306"));
    }
    String account = String.valueOf(user).replaceFirst("@[^@]*$", "");
    return (isPostgres ? "postgres://" : "mysql://")
        + account
        + "@"
        + hosts
        + (parts.group(3) == null ? "" : parts.group(3));
  }

  /** Logs a risk once. */
  void warn(String risk) {
    if (warned.add(risk)) {
      Words.LOG.warning(address + ": " + risk);
    }
  }

  /** Returns the connection as it came. */
  private void giveBack() {
    try {
      while (connection != null && !undos.isEmpty()) {
        undos.pop().run();
      }
      if (connection != null) {
        connection.close();
      }
      connection = null;
    } catch (SQLException | RuntimeException failure) {
      discard();
    }
  }

  private void discard() {
    Connection broken = connection;
    connection = null;
    undos.clear();
    if (broken != null) {
      abort(broken);
      try {
        broken.close();
      } catch (SQLException | RuntimeException failure) {
        Words.LOG.log(Level.FINE, "a broken connection did not close", failure);
      }
    }
  }

  private static void abort(Connection open) {
    try {
      open.abort(Runnable::run);
    } catch (SQLException | RuntimeException | LinkageError failure) {
      Words.LOG.log(Level.FINE, "a connection could not be aborted", failure);
    }
  }

  /** Refuses further statements, waits for any that is under way, and gives the connection back. */
  void close() {
    isClosed = true;
    lock.lock();
    try {
      giveBack();
    } finally {
      lock.unlock();
      closed.countDown();
    }
  }

  void awaitClosed(Wait wait) throws InterruptedException {
    closed.await(wait.leftNanos(), TimeUnit.NANOSECONDS);
  }

  /** Cuts off whatever the connection is still doing. Any thread may call this. */
  void abort() {
    Connection busy = connection;
    if (busy != null) {
      abort(busy);
    }
  }
}
