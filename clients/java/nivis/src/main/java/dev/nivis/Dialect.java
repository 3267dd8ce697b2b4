package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.Words.quote;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.OptionalLong;

/** What differs between SQL servers. The defaults are plain SQL. */
abstract class Dialect {
  /** Why a statement failed. After any but the last it is known to have changed nothing. */
  enum Fault {
    /** It waited too long for a lock, or lost a deadlock. */
    LOCKED,
    DUPLICATE,
    OVERFLOW,
    /** A column's width or character set cannot hold an argument. */
    UNFIT,
    /** The table lacks a column, as it does once it is sealed. */
    NO_COLUMN,
    /** The table is missing, or closed to this account. */
    NO_ACCESS,
    /** Someone must mend the account or the database. */
    REFUSED,
    /** The connection broke, or the server is in trouble or is not the primary. */
    UNKNOWN
  }

  /** Undoes what {@link #prepare} did to a connection. */
  interface Undo {
    void run() throws SQLException;
  }

  /** The dialect of a product, as a JDBC driver or a user names it. */
  static Dialect of(String product) {
    switch (product.toLowerCase(Locale.ROOT)) {
      case "mysql":
      case "mariadb":
        return new MySqlDialect();
      case "postgresql":
      case "postgres":
        return new PostgresDialect();
      case "h2":
        return new H2Dialect();
      default:
        throw CONFIG.error(
            "the database %s is not known to keep grants safely; use MySQL, MariaDB, PostgreSQL or"
                + " H2",
            quote(product));
    }
  }

  /** The table of segments: the default one if {@code name} is null or names it. */
  abstract Table segments(String name);

  /** What follows a table's name in {@code CREATE TABLE}. */
  abstract String definition(Table.Shape shape);

  /** A query for the name of each table with Leaf's columns that this account can see. */
  abstract String leafTables();

  abstract Fault sort(SQLException failure);

  /** Whether a borrowed connection is in a transaction that is not ours to commit or to join. */
  abstract boolean hasWork(Connection connection) throws SQLException;

  abstract OptionalLong now(Session session);

  /** Adds each setting that can undo a commit to {@code lossy}, and logs lesser risks. */
  abstract void inspect(Session session, List<Table> tables, List<String> lossy);

  /** Sets a borrowed connection up. */
  Undo prepare(Connection connection) throws SQLException {
    // Stricter levels are as safe, but fail a write that merely had to wait its turn.
    int level = connection.getTransactionIsolation();
    if (level == Connection.TRANSACTION_READ_COMMITTED) {
      return () -> {};
    }
    connection.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
    return () -> connection.setTransactionIsolation(level);
  }

  /** The seconds after which the driver cancels a statement, or 0 if the server sees to that. */
  int queryTimeout() {
    return 3;
  }

  /** Runs an {@code INSERT} or an {@code UPDATE} durably, and returns how many rows it wrote. */
  int write(Session session, String sql, Object... arguments) {
    return session.run(sql, arguments, false, PreparedStatement::executeUpdate);
  }

  /** Ends an {@code INSERT}. Without it, a row that exists is a {@link Fault#DUPLICATE}. */
  String unlessPresent() {
    return "";
  }

  /**
   * Adds the first argument to the counters that meet {@code where}, and returns each sum. Returns
   * null if the server cannot tell the sum in the same statement. It may then have added anyway.
   */
  List<Long> add(Session session, Table table, String touch, String where, Object... arguments) {
    return null;
  }

  /** An argument for one of the columns of nivis's own that hold text. */
  Object text(String text) {
    return text;
  }

  /** A column of Leaf's in a form that compares byte for byte with a {@link #text} argument. */
  String exactly(String column) {
    return column;
  }

  /** The placeholder for a guard's key, in an advance on {@code table}. */
  String guardKey(Table table) {
    return "?";
  }

  /** Whether a write must set {@code update_time} itself. */
  boolean setsTime() {
    return true;
  }

  /** The first column of the first row of a query, on a connection that is not set up yet. */
  static String ask(Connection connection, String sql) throws SQLException {
    try (Statement statement = connection.createStatement();
        ResultSet rows = statement.executeQuery(sql)) {
      return rows.next() ? rows.getString(1) : null;
    }
  }

  static boolean isOneOf(Object code, Object... codes) {
    return Arrays.asList(codes).contains(code);
  }
}
