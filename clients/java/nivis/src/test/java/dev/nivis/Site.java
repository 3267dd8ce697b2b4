package dev.nivis;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.transaction.support.TransactionTemplate;

/** An empty database, and the nodes that a test opens on it. Closing it closes them. */
final class Site implements AutoCloseable {
  private static final AtomicInteger COUNT = new AtomicInteger();

  static {
    Words.LOG.setUseParentHandlers(false);
  }

  final String url;
  final DriverManagerDataSource direct;
  final JdbcTemplate sql;

  /** While this is set, nodes lose their connections and get no new ones. */
  volatile boolean isDown;

  /** What the nodes connect through. */
  final DataSource dataSource;

  private final List<Nivis> nodes = new CopyOnWriteArrayList<>();
  private final Threads threads = new Threads();
  private final Session session;
  private JdbcStore store;

  Site(String url, String user, String password) {
    this.url = url;
    direct = new DriverManagerDataSource(url, user, password);
    sql = new JdbcTemplate(direct);
    session = new Session(direct, true, threads);
    dataSource =
        new DelegatingDataSource(direct) {
          @Override
          public Connection getConnection() throws SQLException {
            demandUp();
            return breakable(super.getConnection());
          }
        };
  }

  static Site h2() {
    return new Site("jdbc:h2:mem:ids" + COUNT.incrementAndGet() + ";DB_CLOSE_DELAY=-1", "sa", "");
  }

  private void demandUp() throws SQLException {
    if (isDown) {
      throw new SQLException("the database is down", "08006");
    }
  }

  private Connection breakable(Connection real) {
    return (Connection)
        Proxy.newProxyInstance(
            Site.class.getClassLoader(),
            new Class<?>[] {Connection.class},
            (proxy, method, arguments) -> {
              if (method.getName().equals("prepareStatement")) {
                demandUp();
              }
              try {
                return method.invoke(real, arguments);
              } catch (InvocationTargetException e) {
                throw e.getCause();
              }
            });
  }

  Nivis.Builder builder() {
    return Nivis.builder().dataSource(dataSource);
  }

  Nivis.Builder builder(ManualClock clock) {
    return builder().clock(clock, clock::nanoTime);
  }

  Nivis open(Nivis.Builder builder) {
    Nivis nivis = builder.open();
    nodes.add(nivis);
    return nivis;
  }

  Nivis open() {
    return open(builder());
  }

  /** A node with one configured generator, called {@code ids}. */
  Nivis open(Settings settings) {
    return open(builder().generator("ids", settings));
  }

  Nivis open(Settings settings, ManualClock clock) {
    return open(builder(clock).generator("ids", settings));
  }

  /** The store as an operator sees it. This makes its tables. */
  Store store() {
    if (store == null) {
      store = new JdbcStore(session, null);
      store.prepare();
    }
    return store;
  }

  /** Writes a record, whatever it held. */
  void put(String group, String key, String text) {
    assertTrue(store().swap(group, key, store().read(group, key), text));
  }

  WorkerRecord worker(String space, long id) {
    return WorkerRecord.of(store().read(WorkerRecord.group(space), Long.toString(id)));
  }

  /** Sets a tag's counter, even to a lower value. */
  void setTag(String tag, long next) {
    Table table = store() == null ? null : session.dialect.segments(null);
    String update =
        "UPDATE " + table + " SET " + table.shape.column + " = ? WHERE " + table.shape.key + " = ?";
    assertEquals(1, sql.update(update, next, tag));
  }

  /** Copies the tables, and returns what puts that copy back, as restoring a backup does. */
  Runnable backup() {
    store();
    String suffix = "_copy" + COUNT.incrementAndGet();
    List<String> tables =
        Arrays.asList(session.dialect.segments(null).name, "nivis_serials", "nivis_records");
    tables.forEach(
        table -> sql.execute("CREATE TABLE " + table + suffix + " AS SELECT * FROM " + table));
    TransactionTemplate atomically =
        new TransactionTemplate(new DataSourceTransactionManager(direct));
    return () ->
        atomically.executeWithoutResult(
            transaction -> {
              for (String table : tables) {
                sql.execute("DELETE FROM " + table);
                sql.execute("INSERT INTO " + table + " SELECT * FROM " + table + suffix);
              }
            });
  }

  @Override
  public void close() {
    isDown = false;
    nodes.forEach(Nivis::close);
    threads.stop(Collections.singletonList(session));
  }
}
