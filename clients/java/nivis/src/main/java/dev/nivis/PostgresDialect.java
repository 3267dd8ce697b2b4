package dev.nivis;

import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLWarning;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/**
 * PostgreSQL. Each write carries its own settings, since behind a pooler in transaction mode those
 * of a session would be lost, and would reach other clients.
 */
final class PostgresDialect extends Dialect {
  /**
   * Columns whose side effects last until the statement has committed. They make the commit wait
   * for the disk and for any synchronous standby, and let us hear if that wait is cut short.
   */
  private static final String DURABLY =
      "set_config('synchronous_commit', CASE current_setting('synchronous_commit')"
          + " WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),"
          + " set_config('client_min_messages', 'warning', true)";

  @Override
  Table segments(String name) {
    return name == null || name.equals("nivis_segments")
        ? new Table("nivis_segments", Table.Shape.COUNTERS, "")
        : new Table(name, Table.Shape.LEAF, "\"");
  }

  @Override
  String definition(Table.Shape shape) {
    switch (shape) {
      case LEAF:
        return "(\n"
            + "    biz_tag     varchar(128) COLLATE \"C\" PRIMARY KEY,\n"
            + "    max_id      bigint NOT NULL DEFAULT 1,\n"
            + "    step        integer NOT NULL,\n"
            + "    description varchar(256),\n"
            + "    update_time timestamptz NOT NULL DEFAULT now()\n)";
      case COUNTERS:
        return "(\n"
            + "    name        text COLLATE \"C\" PRIMARY KEY,\n"
            + "    next_value  bigint NOT NULL DEFAULT 1,\n"
            + "    step        integer NOT NULL,\n"
            + "    update_time timestamptz NOT NULL DEFAULT now()\n)";
      case RECORDS:
        return "(\n"
            + "    grp  text COLLATE \"C\" NOT NULL,\n"
            + "    name text COLLATE \"C\" NOT NULL,\n"
            + "    body text COLLATE \"C\" NOT NULL,\n"
            + "    PRIMARY KEY (grp, name)\n)";
      default:
        return "(\n    version bigint PRIMARY KEY\n)";
    }
  }

  @Override
  String leafTables() {
    return "SELECT CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname::text || '.' END"
        + " || relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        + " WHERE relkind IN ('r', 'p', 'v', 'f') AND relpersistence <> 't' AND c.oid IN ("
        + "SELECT attrelid FROM pg_attribute"
        + " WHERE lower(attname) IN ('biz_tag', 'max_id', 'max_id_moved', 'step')"
        + " GROUP BY attrelid HAVING count(*) >= 3) ORDER BY 1";
  }

  @Override
  Fault sort(SQLException failure) {
    String state = failure.getSQLState();
    // A serialization failure, a deadlock, a lock timeout, and our own cancellation.
    if (isOneOf(state, "40001", "40P01", "55P03", "57014")) {
      return Fault.LOCKED;
    }
    // A duplicate key, table or type: all three come of making a table twice at once.
    if (isOneOf(state, "23505", "42P07", "42710")) {
      return Fault.DUPLICATE;
    } else if (isOneOf(state, "22001", "22P05")) {
      return Fault.UNFIT;
    } else if (isOneOf(state, "42501", "42P01", "3F000")) {
      return Fault.NO_ACCESS;
    }
    // A wrong account, password or database, a full disk, and a column without a default.
    if (isOneOf(state, "28000", "28P01", "3D000", "53100", "23502")) {
      return Fault.REFUSED;
    }
    return "22003".equals(state)
        ? Fault.OVERFLOW
        : "42703".equals(state) ? Fault.NO_COLUMN : Fault.UNKNOWN;
  }

  @Override
  boolean hasWork(Connection connection) throws SQLException {
    if (connection.getAutoCommit()) {
      // Two statements begin at the same time only if they share a transaction.
      return ask(connection, "SELECT now()").equals(ask(connection, "SELECT now()"));
    }
    // Here the query itself begins a transaction, as a pool's test may have, so only writes count.
    return ask(connection, "SELECT txid_current_if_assigned()") != null;
  }

  @Override
  int write(Session session, String sql, Object... arguments) {
    return returning(session, sql, "1", arguments).size();
  }

  @Override
  List<Long> add(Session session, Table table, String touch, String where, Object... arguments) {
    String next = table.shape.column;
    String sql =
        "UPDATE " + table + " SET " + next + " = " + next + " + ?" + touch + " WHERE " + where;
    return returning(session, sql, next, arguments);
  }

  private static List<Long> returning(
      Session session, String sql, String column, Object[] arguments) {
    return session.run(
        sql + " RETURNING " + column + ", " + DURABLY,
        arguments,
        false,
        statement -> {
          List<Long> values = new ArrayList<>();
          try (ResultSet rows = statement.executeQuery()) {
            while (rows.next()) {
              values.add(rows.getLong(1));
            }
          }
          // When the wait for a synchronous standby is cancelled, the commit succeeds with only a
          // warning, though a failover would lose it. Notices have the state 00000.
          for (SQLWarning w = statement.getWarnings(); w != null; w = w.getNextWarning()) {
            if (!"00000".equals(w.getSQLState())) {
              throw new SQLException(
                  "the commit may not be durable: " + w.getMessage(), "08007", w);
            }
          }
          return values;
        });
  }

  @Override
  String unlessPresent() {
    return " ON CONFLICT DO NOTHING";
  }

  @Override
  String exactly(String column) {
    return column + "::text COLLATE \"C\"";
  }

  @Override
  OptionalLong now(Session session) {
    String sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
    return OptionalLong.of(Long.parseLong(session.query(sql).get(0)[0]));
  }

  @Override
  void inspect(Session session, List<Table> tables, List<String> lossy) {
    // Backups and logical subscribers are never promoted. An idle slot is a standby that is down.
    String[] row =
        session
            .query(
                "SELECT current_setting('fsync'), current_setting('full_page_writes'),"
                    + " current_setting('synchronous_standby_names'), (SELECT count(*)"
                    + " FROM pg_stat_replication"
                    + " WHERE application_name NOT IN ('pg_basebackup', 'pg_receivewal')"
                    + " AND NOT EXISTS (SELECT 1 FROM pg_replication_slots"
                    + " WHERE active_pid = pid AND slot_type = 'logical')) + (SELECT count(*)"
                    + " FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT active)")
            .get(0);
    if (!row[0].equals("on")) {
      lossy.add("fsync is off, so a crash can undo commits; turn it on");
    }
    if (!row[1].equals("on")) {
      session.warn(
          "full_page_writes is off, which is safe only on storage that never tears a page");
    }
    if (row[2].isEmpty() && !row[3].equals("0")) {
      session.warn(
          "a standby follows this server asynchronously, so promoting it could repeat IDs; name it"
              + " in synchronous_standby_names, or add a witness");
    } else if (!row[2].isEmpty() && row[3].equals("0")) {
      session.warn("no synchronous standby is connected, so every write waits; start one");
    }
    for (Table table : tables) {
      String sql =
          "SELECT 1 FROM pg_class WHERE oid = to_regclass('"
              + table
              + "') AND relpersistence <> 'p'";
      if (!session.query(sql).isEmpty()) {
        lossy.add(
            "a crash empties the UNLOGGED table "
                + table.name
                + "; run ALTER TABLE "
                + table
                + " SET LOGGED");
      }
    }
  }
}
