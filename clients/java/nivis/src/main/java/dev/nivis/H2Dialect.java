package dev.nivis;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.OptionalLong;

/** H2, for a first try and for unit tests. No other implementation of nivis opens it. */
final class H2Dialect extends Dialect {
  @Override
  Table segments(String name) {
    boolean isDefault = name == null || name.equals("nivis_segments");
    return new Table(
        isDefault ? "nivis_segments" : name,
        isDefault ? Table.Shape.COUNTERS : Table.Shape.LEAF,
        "");
  }

  @Override
  String definition(Table.Shape shape) {
    switch (shape) {
      case RECORDS:
        return "(grp VARCHAR(512), name VARCHAR(512), body VARCHAR NOT NULL, PRIMARY KEY (grp,"
            + " name))";
      case FORMAT:
        return "(version BIGINT PRIMARY KEY)";
      default:
        return String.format(
            "(%s VARCHAR(512) PRIMARY KEY, %s BIGINT NOT NULL, step INT NOT NULL)",
            shape.key, shape.column);
    }
  }

  @Override
  String leafTables() {
    return "SELECT table_name FROM information_schema.columns WHERE table_schema = SCHEMA()"
        + " AND LOWER(column_name) IN ('biz_tag', 'max_id', 'step')"
        + " GROUP BY table_name HAVING COUNT(*) >= 3";
  }

  @Override
  Fault sort(SQLException failure) {
    int code = failure.getErrorCode();
    if (isOneOf(code, 40001, 50200, 90131)) {
      return Fault.LOCKED;
    } else if (isOneOf(code, 23505, 42101)) {
      return Fault.DUPLICATE;
    } else if (isOneOf(code, 42102, 42103, 42104, 90096)) {
      return Fault.NO_ACCESS;
    }
    return code == 22001 ? Fault.UNFIT : code == 28000 ? Fault.REFUSED : Fault.UNKNOWN;
  }

  @Override
  boolean hasWork(Connection connection) throws SQLException {
    return ask(connection, "SELECT TRANSACTION_ID()") != null;
  }

  /** H2 keeps a statement's timeout for the whole connection, and limits its lock waits itself. */
  @Override
  int queryTimeout() {
    return 0;
  }

  @Override
  OptionalLong now(Session session) {
    return OptionalLong.empty();
  }

  @Override
  void inspect(Session session, List<Table> tables, List<String> lossy) {
    session.warn(
        "H2 can lose commits in a crash, and IDs would then repeat; use it only for tests");
  }
}
