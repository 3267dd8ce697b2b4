package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;

import dev.nivis.Dialect.Fault;
import java.sql.ResultSet;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Finds a store's tables, makes those that are missing, and judges whether they are durable.
 *
 * <p>Two nodes that disagreed on the table of segments would count apart and repeat IDs. So a table
 * other than the default is recorded on first use, and is never made here. The default is used only
 * if it holds a tag, or if no other table has Leaf's columns.
 */
final class Schema {
  /** The record whose whole text is the name of the table of segments. */
  private static final String GROUP = "sql";

  private static final String KEY = "table";

  private final Session session;
  private final Dialect dialect;
  private final Table usual;
  private Table segments;

  /** The tables that have the column {@code update_time}, which some copies of Leaf's lack. */
  private final Set<String> timed = ConcurrentHashMap.newKeySet();

  private volatile boolean isSettled;

  Schema(Session session, String table) {
    this.session = session;
    session.query("SELECT 1");
    dialect = session.dialect;
    usual = dialect.segments(null);
    segments = dialect.segments(table);
    isSettled = table != null;
  }

  /** The statements that make every table, for a database administrator to run. */
  static String text(Dialect dialect, Table segments) {
    StringBuilder text =
        new StringBuilder("-- The tables of nivis. Running this again changes nothing.\n");
    text.append("-- Its account needs SELECT, INSERT and UPDATE on them.\n");
    all(segments).forEach(table -> text.append('\n').append(create(dialect, table)).append(";\n"));
    boolean isNamed = !segments.name.equals(dialect.segments(null).name);
    return text.append('\n')
        .append(firstFormat(isNamed ? Json.FORMAT : 1))
        .append(";\n")
        .toString();
  }

  /** In the order in which they are made. */
  private static List<Table> all(Table segments) {
    return Arrays.asList(segments, Table.RECORDS, Table.SERIALS, Table.FORMAT);
  }

  private static String create(Dialect dialect, Table table) {
    return "CREATE TABLE IF NOT EXISTS " + table + " " + dialect.definition(table.shape);
  }

  private static String firstFormat(int format) {
    return "INSERT INTO nivis_format (version) SELECT "
        + format
        + " FROM (SELECT 1) AS one\n"
        + ("WHERE NOT EXISTS (SELECT 1 FROM nivis_format WHERE version >= " + format + ")");
  }

  /** A table's columns. There are none if it is missing, or closed to this account. */
  private Set<String> columns(Table table) {
    Set<String> names = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    Session.Work<Set<String>> describe =
        statement -> {
          try (ResultSet none = statement.executeQuery()) {
            for (int at = 1; at <= none.getMetaData().getColumnCount(); at++) {
              names.add(none.getMetaData().getColumnName(at));
            }
          }
          return names;
        };
    String sql = "SELECT * FROM " + table + " WHERE 1 = 0";
    session.unless(Fault.NO_ACCESS, names, () -> session.run(sql, new Object[0], false, describe));
    if (names.contains("update_time")) {
      timed.add(table.name);
    }
    return names;
  }

  boolean exists(Table table) {
    return !columns(table).isEmpty();
  }

  boolean hasRows(Table table) {
    String sql = "SELECT 1 FROM " + table + " LIMIT 1";
    return session.unless(Fault.NO_ACCESS, false, () -> !session.query(sql).isEmpty());
  }

  private long format() {
    String highest = session.query("SELECT MAX(version) FROM nivis_format").get(0)[0];
    return highest == null ? 0 : Long.parseLong(highest);
  }

  /** Checks the store and makes what is missing. A store that is too new is left untouched. */
  void prepare(Store store) {
    boolean wasMade = exists(Table.FORMAT);
    long format = wasMade ? format() : 0;
    if (format > Json.FORMAT) {
      throw STORE.error(
          "%s has format %d, and this library knows formats up to %d; nothing was changed; upgrade"
              + " it",
          session.address, format, Json.FORMAT);
    }
    boolean isFirstUse = chooseSegments(store, format);
    for (Table table : all(segments)) {
      if (!exists(table) && (table != segments || doubt() == null)) {
        make(table, wasMade && table != segments);
      }
    }
    if (format == 0) {
      session.unless(Fault.DUPLICATE, 0, () -> dialect.write(session, firstFormat(1)));
    }
    if (isFirstUse) {
      raiseFormat();
      store.swap(GROUP, KEY, null, segments.name);
      chooseSegments(store, format);
    }
  }

  /** Follows the recorded table. Says whether this is the first use of a named one. */
  private boolean chooseSegments(Store store, long format) {
    // Asked before the record is read, so that what a node wrote after recording is not counted.
    boolean isUsed = format == 1 || hasRows(Table.RECORDS);
    String recorded = exists(Table.RECORDS) ? store.read(GROUP, KEY) : null;
    if (recorded != null && isSettled && !recorded.equals(segments.name)) {
      throw CONFIG.error(
          "the tags of %s are in the table %s, and a node that counted in %s would repeat their"
              + " IDs; remove table(), or name that one",
          session.address, quote(recorded), segments.name);
    } else if (recorded != null) {
      segments = dialect.segments(Table.checkName(recorded));
      isSettled = true;
    }
    if (segments.name.equals(usual.name)) {
      return false;
    } else if (!columns(segments).containsAll(Arrays.asList("biz_tag", "step"))) {
      throw CONFIG.error(
          "the table %s is missing, is hidden from this account, or lacks Leaf's columns biz_tag,"
              + " max_id and step; check its name and the account's rights",
          segments.name);
    } else if (recorded == null && isUsed && exists(usual)) {
      throw CONFIG.error(
          "nivis has used %s without the table %s, so other nodes may still count in %s; remove"
              + " table(), or run `nivis next` once with table=%s in its store URL, which stops"
              + " them and carries their tags over",
          session.address, segments.name, usual.name, segments.name);
    }
    return recorded == null;
  }

  /** The table of the format is made last, so where it exists, a missing table was dropped. */
  private void make(Table table, boolean hasExisted) {
    Session.Work<Boolean> execute = statement -> !statement.execute();
    Supplier<Boolean> create =
        () -> session.run(create(dialect, table), new Object[0], false, execute);
    if (!hasExisted) {
      session.unless(Fault.NO_ACCESS, false, () -> session.unless(Fault.DUPLICATE, true, create));
    }
    if (!exists(table)) {
      throw STORE.error(
          "the table %s of %s is missing or hidden from this account, and %s; have these statements"
              + " applied%s:%n%n%s",
          table.name,
          session.address,
          hasExisted ? "an empty one would grant everything again" : "it may not make one",
          hasExisted ? " and, if the table was dropped, then run `nivis store recover`" : "",
          text(dialect, segments));
    }
  }

  /** Why the default table of segments may be the wrong one, or null. */
  NivisException doubt() {
    if (!isSettled && !hasRows(segments)) {
      Stream<String> tables = session.query(dialect.leafTables()).stream().map(row -> row[0]);
      String others =
          tables.filter(name -> !name.equals(segments.name)).collect(Collectors.joining(", "));
      if (!others.isEmpty()) {
        return CONFIG.error(
            "the table %s is missing or empty, while Leaf's columns are in %s, so a tag could start"
                + " again from 1; pass the one that holds your tags to table(), or %s if none does",
            segments.name, quote(others), segments.name);
      }
    }
    isSettled = true;
    return null;
  }

  Table table(Store.Kind kind) {
    NivisException doubt = kind == Store.Kind.SEGMENT ? doubt() : null;
    if (doubt != null) {
      throw doubt;
    }
    return kind == Store.Kind.SEGMENT ? segments : Table.SERIALS;
  }

  /** The part of a {@code SET} list that dates a write, where the server does not do so itself. */
  String touch(Table table) {
    return dialect.setsTime() && timed.contains(table.name) ? ", update_time = now()" : "";
  }

  /** Changes the highest row, so that it needs no right to delete. */
  void raiseFormat() {
    long found = format();
    if (found < Json.FORMAT) {
      String update =
          "UPDATE nivis_format SET version = " + Json.FORMAT + " WHERE version = " + found;
      session.unless(
          Fault.DUPLICATE,
          0,
          () -> dialect.write(session, found == 0 ? firstFormat(Json.FORMAT) : update));
      if (format() < Json.FORMAT) {
        throw UNAVAILABLE.error("the table nivis_format did not take the new format; try again");
      }
    }
  }

  /** Each setting of the server or of a table that can undo a commit, with its remedy. */
  List<String> inspect() {
    List<String> lossy = new ArrayList<>();
    dialect.inspect(session, all(segments).subList(0, 3), lossy);
    return lossy;
  }
}
