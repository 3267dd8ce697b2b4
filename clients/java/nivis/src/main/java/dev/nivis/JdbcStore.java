package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.Words.quote;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.nivis.Dialect.Fault;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.TreeMap;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * A store in the tables that every implementation of nivis uses. Each write is one statement, so
 * there is no transaction that a timeout could leave open, and no result depends on the isolation
 * level.
 */
final class JdbcStore implements Store {
  private static final String RECORD = " WHERE grp = ? AND name = ?";

  /** The longest key of a record, in bytes. */
  private static final int MAX_KEY_BYTES = 512;

  /** Where each statement borrows a connection, the server is inspected only this often. */
  private static final long INSPECTED_NANOS = 1_000_000_000;

  private final Session session;
  private final Schema schema;
  private final Dialect dialect;

  /** The settings that can undo a commit, as of the latest inspection. */
  private volatile List<String> lossy;

  private long inspectedAt;

  /** Connects, and changes nothing yet. */
  JdbcStore(Session session, String table) {
    this.session = session;
    schema = new Schema(session, table);
    dialect = session.dialect;
  }

  /** The store's identity, looked up without making any table. */
  Json peekIdentity() {
    return schema.exists(Table.RECORDS) ? Identity.read(this) : null;
  }

  /** Makes the tables that are missing, and inspects the server. */
  void prepare() {
    schema.prepare(this);
    lossy = schema.inspect();
  }

  /** Whether no setting could undo a commit, as of the latest inspection. */
  boolean isDurable() {
    return lossy.isEmpty();
  }

  /** Refuses a server that may forget what it acknowledged, now and after each reconnection. */
  void demandDurable(BooleanSupplier isNeeded) {
    if (!isDurable() && isNeeded.getAsBoolean()) {
      throw STORE.error(
          "%s may forget what it acknowledged, which would repeat IDs: %s (a durable witness covers"
              + " the risk, and allowLossyStore(true) accepts it)",
          address(), String.join("; ", lossy));
    }
    lossy.forEach(session::warn);
    inspectedAt = System.nanoTime();
    session.onConnect =
        () -> {
          if (session.keepsConnection || System.nanoTime() - inspectedAt > INSPECTED_NANOS) {
            lossy = schema.inspect();
            demandDurable(isNeeded);
          }
        };
  }

  @Override
  public String address() {
    return session.address;
  }

  @Override
  public OptionalLong now() {
    return dialect.now(session);
  }

  @Override
  public void raiseFormat() {
    schema.raiseFormat();
  }

  @Override
  public String read(String group, String key) {
    List<String[]> rows = records(RECORD, text(group), text(key));
    return rows.isEmpty() ? null : rows.get(0)[1];
  }

  @Override
  public Map<String, String> list(String group) {
    Map<String, String> all = new TreeMap<>();
    records(" WHERE grp = ?", text(group)).forEach(row -> all.put(row[0], row[1]));
    return all;
  }

  /** A sealed store can still be read, since its records say where it has gone. */
  private List<String[]> records(String where, Object... arguments) {
    Function<String, List<String[]>> select =
        body -> session.query("SELECT name, " + body + " FROM nivis_records" + where, arguments);
    List<String[]> rows = session.unless(Fault.NO_COLUMN, null, () -> select.apply("body"));
    return rows == null ? select.apply("body_moved") : rows;
  }

  @Override
  public boolean swap(String group, String key, String expected, String text) {
    if (Math.max(group.getBytes(UTF_8).length, key.getBytes(UTF_8).length) > MAX_KEY_BYTES) {
      throw INVALID_INPUT.error(
          "%s has over %d bytes; shorten it", quote(group + "/" + key), MAX_KEY_BYTES);
    } else if (expected == null) {
      return insert("nivis_records (grp, name, body)", text(group), text(key), text(text));
    }
    String sql = "UPDATE nivis_records SET body = ?" + RECORD + " AND body = ?";
    return dialect.write(session, sql, text(text), text(group), text(key), text(expected)) == 1;
  }

  private boolean insert(String columns, Object... row) {
    String sql = "INSERT INTO " + columns + " VALUES (?, ?, ?)" + dialect.unlessPresent();
    return session.unless(Fault.DUPLICATE, 0, () -> dialect.write(session, sql, row)) == 1;
  }

  private Object text(String text) {
    return dialect.text(text);
  }

  /** The condition that a row is the counter {@code name}. Its arguments are added to the list. */
  private String matches(Table table, String name, List<Object> arguments) {
    if (table.shape != Table.Shape.LEAF) {
      arguments.add(text(name));
      return "name = ?";
    }
    // The first comparison uses the index. The second undoes its collation, under which "ORDER "
    // may equal "order".
    Collections.addAll(arguments, name, text(name));
    return "biz_tag = ? AND " + dialect.exactly("biz_tag") + " = ?";
  }

  @Override
  public Row counter(Kind kind, String name) {
    Table table = schema.table(kind);
    List<Object> arguments = new ArrayList<>();
    String sql = select(table) + " WHERE " + matches(table, name, arguments);
    // A name that the table could not hold matches no row.
    String[] row =
        only(
            name,
            session.unless(
                Fault.UNFIT,
                Collections.emptyList(),
                () -> session.query(sql, arguments.toArray())));
    return row == null ? null : row(row);
  }

  @Override
  public Map<String, Row> counters(Kind kind) {
    Map<String, Row> all = new TreeMap<>();
    if (kind == Kind.SERIAL || schema.doubt() == null) {
      session.query(select(schema.table(kind))).forEach(row -> all.put(row[0], row(row)));
    }
    return all;
  }

  private static String select(Table table) {
    return "SELECT " + table.shape.key + ", " + table.shape.column + ", step FROM " + table;
  }

  private static Row row(String[] columns) {
    return new Row(Long.parseLong(columns[1]), Long.parseLong(columns[2]));
  }

  private static <T> T only(String name, List<T> rows) {
    if (rows.size() > 1) {
      throw STORE.error(
          "%s has several rows; keep the highest, and make the name a unique key", quote(name));
    }
    return rows.isEmpty() ? null : rows.get(0);
  }

  @Override
  public boolean hasCounters() {
    return schema.doubt() != null
        || schema.hasRows(schema.table(Kind.SEGMENT))
        || schema.hasRows(Table.SERIALS);
  }

  @Override
  public void create(Kind kind, String name, long start, long step) {
    Table table = schema.table(kind);
    String columns = table + " (" + table.shape.key + ", " + table.shape.column + ", step)";
    boolean isLeaf = table.shape == Table.Shape.LEAF;
    session.unless(
        Fault.UNFIT, false, () -> insert(columns, isLeaf ? name : text(name), start, step));
    if (isLeaf && counter(kind, name) == null) {
      throw CONFLICT.error(
          "the table %s cannot hold %s, or its collation takes that for a tag that differs only in"
              + " case, accents or spaces; to continue that tag, use its own spelling",
          table.name, quote(name));
    }
  }

  @Override
  public void raise(Kind kind, String name, long next) {
    Table table = schema.table(kind);
    List<Object> arguments = new ArrayList<>(Arrays.asList(next, next));
    dialect.write(session, set(table, "<") + matches(table, name, arguments), arguments.toArray());
  }

  /** Sets a counter to the first argument, if it compares so with the second. */
  private String set(Table table, String comparison) {
    String next = table.shape.column;
    return "UPDATE "
        + table
        + " SET "
        + next
        + " = ?"
        + schema.touch(table)
        + " WHERE "
        + next
        + " "
        + comparison
        + " ? AND ";
  }

  @Override
  public OptionalLong advance(Kind kind, String name, long by, List<Guard> guards) {
    Table table = schema.table(kind);
    List<Object> arguments = new ArrayList<>();
    StringBuilder where = new StringBuilder(matches(table, name, arguments));
    for (Guard guard : guards) {
      String key = dialect.guardKey(table);
      where
          .append(" AND (SELECT g.body FROM nivis_records g WHERE g.grp = ? AND g.name = ")
          .append(key);
      where.append(guard.text == null ? ") IS NULL" : ") = ?");
      arguments.add(text(guard.group));
      key.chars().filter(c -> c == '?').forEach(placeholder -> arguments.add(text(guard.key)));
      if (guard.text != null) {
        arguments.add(text(guard.text));
      }
    }
    Supplier<OptionalLong> advance =
        () -> {
          List<Long> sums =
              dialect.add(
                  session, table, schema.touch(table), where.toString(), after(arguments, by));
          Long sum =
              sums == null
                  ? addBySwap(kind, name, by, where.toString(), arguments)
                  : only(name, sums);
          return sum == null ? OptionalLong.empty() : OptionalLong.of(sum);
        };
    OptionalLong sum = session.unless(Fault.OVERFLOW, null, advance);
    if (sum == null) {
      throw full(table, by);
    }
    return sum;
  }

  /** Where no statement tells its sum, the sum is chosen here and written by compare-and-swap. */
  private Long addBySwap(Kind kind, String name, long by, String where, List<Object> arguments) {
    Table table = schema.table(kind);
    for (Row row = counter(kind, name), tried = null;
        row != null;
        tried = row, row = counter(kind, name)) {
      if (tried != null && tried.next == row.next) {
        // No other node came first, so it was a guard that refused the write.
        return null;
      } else if (row.next > Long.MAX_VALUE - by) {
        throw full(table, by);
      } else if (dialect.write(
              session, set(table, "=") + where, after(arguments, row.next + by, row.next))
          == 1) {
        return row.next + by;
      }
    }
    return null;
  }

  private static Object[] after(List<Object> rest, Object... first) {
    return Stream.concat(Arrays.stream(first), rest.stream()).toArray();
  }

  private static NivisException full(Table table, long by) {
    return EXHAUSTED.error(
        "the column %s.%s has no room for %d more values; widen it if it is no BIGINT",
        table.name, table.shape.column, by);
  }
}
