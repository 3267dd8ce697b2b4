package dev.nivis;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Collections;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import java.util.StringJoiner;
import java.util.concurrent.ConcurrentHashMap;

/**
 * MySQL and MariaDB. Tags live in Leaf's {@code leaf_alloc}, so Leaf and nivis can share a row.
 * Text goes to the server as UTF-8 bytes, whatever character set the connection has.
 */
final class MySqlDialect extends Dialect {
  private static final String[] SESSION = {
    "sql_mode", "autocommit", "innodb_lock_wait_timeout", "lock_wait_timeout", "sql_select_limit"
  };

  /** Tables whose acknowledgements lack the sum, as they do where the table has a trigger. */
  private final Set<String> silent = ConcurrentHashMap.newKeySet();

  @Override
  Table segments(String name) {
    boolean isDefault = name == null || name.equals("leaf_alloc");
    return new Table(isDefault ? "leaf_alloc" : name, Table.Shape.LEAF, isDefault ? "" : "`");
  }

  @Override
  String definition(Table.Shape shape) {
    String updated = " NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,\n";
    switch (shape) {
      case LEAF:
        return "(\n"
            + "    biz_tag     VARCHAR(128) NOT NULL DEFAULT '',\n"
            + "    max_id      BIGINT NOT NULL DEFAULT 1,\n"
            + "    step        INT NOT NULL,\n"
            + "    description VARCHAR(256) DEFAULT NULL,\n"
            + ("    update_time TIMESTAMP" + updated)
            + "    PRIMARY KEY (biz_tag)\n"
            + ") ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin";
      case COUNTERS:
        return "(\n"
            + "    name        VARBINARY(512) NOT NULL,\n"
            + "    next_value  BIGINT NOT NULL,\n"
            + "    step        INT NOT NULL,\n"
            + ("    update_time DATETIME" + updated)
            + "    PRIMARY KEY (name)\n"
            + ") ENGINE = InnoDB";
      case RECORDS:
        return "(\n"
            + "    grp  VARBINARY(512) NOT NULL,\n"
            + "    name VARBINARY(512) NOT NULL,\n"
            + "    body MEDIUMBLOB NOT NULL,\n"
            + "    PRIMARY KEY (grp, name)\n"
            + ") ENGINE = InnoDB ROW_FORMAT = DYNAMIC";
      default:
        return "(\n    version BIGINT NOT NULL,\n    PRIMARY KEY (version)\n) ENGINE = InnoDB";
    }
  }

  @Override
  String leafTables() {
    return "SELECT MIN(table_name) FROM information_schema.columns WHERE table_schema = DATABASE()"
        + " AND LOWER(column_name) IN ('biz_tag', 'max_id', 'max_id_moved', 'step')"
        + " GROUP BY CAST(table_name AS BINARY) HAVING COUNT(*) >= 3 ORDER BY 1";
  }

  @Override
  Fault sort(SQLException failure) {
    int code = failure.getErrorCode();
    if (isOneOf(code, 1020, 1205, 1213)) {
      return Fault.LOCKED;
    } else if (isOneOf(code, 1050, 1062)) {
      return Fault.DUPLICATE;
    } else if (isOneOf(code, 1264, 1690)) {
      return Fault.OVERFLOW;
    } else if (isOneOf(code, 1267, 1270, 1271, 1366, 1406, 3854, 3988)) {
      return Fault.UNFIT;
    } else if (isOneOf(code, 1142, 1143, 1146, 1227)) {
      return Fault.NO_ACCESS;
    }
    // A wrong or locked account, an unknown database, a full disk, a column without a default.
    if (isOneOf(
        code, 1021, 1044, 1045, 1049, 1114, 1130, 1364, 1698, 1820, 1862, 3118, 3159, 4151)) {
      return Fault.REFUSED;
    }
    return code == 1054 ? Fault.NO_COLUMN : Fault.UNKNOWN;
  }

  /** The server refuses this statement inside a transaction, and outside one it changes nothing. */
  @Override
  boolean hasWork(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute("SET TRANSACTION READ WRITE");
      return false;
    } catch (SQLException failure) {
      if (failure.getErrorCode() == 1568) {
        return true;
      }
      throw failure;
    }
  }

  /**
   * Without a strict mode, a sum too large for its column would be clipped and granted again. The
   * server's autocommit is set too, since a driver may not know that SQL has turned it off.
   */
  @Override
  Undo prepare(Connection connection) throws SQLException {
    String old = ask(connection, "SELECT CONCAT_WS(';', @@" + String.join(", @@", SESSION) + ")");
    set(connection, "STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION;1;1;1;18446744073709551615");
    return () -> set(connection, old);
  }

  private static void set(Connection connection, String values) throws SQLException {
    StringJoiner sql = new StringJoiner(", ", "SET ", "");
    for (int at = 0; at < SESSION.length; at++) {
      String value = values.split(";", -1)[at].replaceAll("[^A-Z0-9_,]", "");
      sql.add(SESSION[at] + " = " + (at == 0 ? "'" + value + "'" : value));
    }
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql.toString());
    }
  }

  @Override
  int queryTimeout() {
    return 0;
  }

  @Override
  int write(Session session, String sql, Object... arguments) {
    return session.run(
        sql, arguments, false, statement -> onPrimary(statement, statement.executeUpdate()));
  }

  /**
   * {@code LAST_INSERT_ID(x)} makes the server send {@code x} with the statement's own
   * acknowledgement. It is never asked for in a second statement, which a proxy could send to
   * another session, whose answer would be somebody else's range.
   */
  @Override
  List<Long> add(Session session, Table table, String touch, String where, Object... arguments) {
    if (silent.contains(table.name)) {
      return null;
    }
    String next = table.shape.column;
    String sum = "CAST(LAST_INSERT_ID(" + next + " + ?) AS SIGNED)";
    return session.run(
        "UPDATE " + table + " SET " + next + " = " + sum + " WHERE " + where,
        arguments,
        true,
        statement -> {
          int rows = statement.executeUpdate();
          try (ResultSet keys = statement.getGeneratedKeys()) {
            // A driver may print a negative sum as unsigned.
            long told = rows > 0 && keys.next() ? new BigInteger(keys.getString(1)).longValue() : 0;
            if (rows > 0 && told == 0) {
              silent.add(table.name);
              return null;
            }
            return onPrimary(statement, Collections.nCopies(rows, told));
          }
        });
  }

  /**
   * A demoted primary keeps its connections and takes an administrator's writes, so a write counts
   * only if the server was still the primary afterwards. Aurora's readers set only the second flag.
   */
  private static <T> T onPrimary(Statement write, T outcome) throws SQLException {
    String flags;
    try {
      flags =
          ask(
              write.getConnection(),
              "SELECT CONCAT(@@global.read_only, @@global.innodb_read_only)");
    } catch (SQLException failure) {
      // It must not pass for a failure of the write, which would mean that nothing was changed.
      throw new SQLException(failure.getMessage(), "08007", failure);
    }
    if (!flags.matches("(0|OFF){2}")) {
      throw new SQLException("the server has become read-only", "08007");
    }
    return outcome;
  }

  @Override
  Object text(String text) {
    return text.getBytes(UTF_8);
  }

  @Override
  String exactly(String column) {
    return "CAST(CONVERT(" + column + " USING utf8mb4) AS BINARY)";
  }

  /**
   * InnoDB holds a shared lock on the guard until the commit. A key that seems to depend on the
   * counter makes it lock the counter first. Otherwise an advance that waited for a locked counter
   * would hold up the guard's writer, and behind that writer every other advance.
   */
  @Override
  String guardKey(Table table) {
    return "IF(" + table.shape.column + ", ?, ?)";
  }

  @Override
  boolean setsTime() {
    return false;
  }

  @Override
  OptionalLong now(Session session) {
    String sql = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000";
    return OptionalLong.of(Long.parseLong(session.query(sql).get(0)[0]));
  }

  @Override
  void inspect(Session session, List<Table> tables, List<String> lossy) {
    new MySqlDurability(session, lossy).inspect(tables);
  }
}
