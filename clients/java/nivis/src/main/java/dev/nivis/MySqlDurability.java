package dev.nivis;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Judges whether a crash or a failover of MySQL or MariaDB can undo a commit. */
final class MySqlDurability {
  private static final String FLUSH = "innodb_flush_log_at_trx_commit";

  /** A primary that waits this long for a replica is taken to wait for good. */
  private static final long PATIENT_MS = 24 * 3_600_000;

  private final Session session;
  private final List<String> lossy;
  private final Map<String, String> values = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

  MySqlDurability(Session session, List<String> lossy) {
    this.session = session;
    this.lossy = lossy;
  }

  void inspect(List<Table> tables) {
    read(
        "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'rpl_semi_sync_%' OR Variable_name IN"
            + (" ('" + FLUSH + "', 'innodb_flush_method', 'log_bin', 'sync_binlog')"));
    read(
        "SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Rpl_semi_sync_%' OR Variable_name IN"
            + " ('Slaves_connected', 'Innodb_redo_log_enabled')");
    // MariaDB counts its replicas for any account. MySQL only lists their threads.
    read(
        "SELECT 'dump_threads', COUNT(*) FROM information_schema.processlist"
            + " WHERE command LIKE 'Binlog Dump%'");
    judgeServer();
    judgeReplication();
    tables.forEach(this::judgeEngine);
  }

  private void read(String sql) {
    List<String[]> rows =
        session.unless(Dialect.Fault.NO_ACCESS, Collections.emptyList(), () -> session.query(sql));
    rows.forEach(row -> values.put(row[0].replace("_master_", "_source_"), row[1]));
  }

  private void judgeServer() {
    // MariaDB's 3 flushes at both prepare and commit, and so needs no binary log to recover.
    boolean flushesTwice = "3".equals(values.get(FLUSH));
    if (!flushesTwice) {
      demand(FLUSH, "1");
    }
    if (!"OFF".equals(values.get("log_bin")) && !flushesTwice) {
      // Recovery rolls back a prepared transaction that the binary log lacks.
      demand("sync_binlog", "1");
    }
    if (values.getOrDefault("innodb_flush_method", "").matches("nosync|littlesync")) {
      demand("innodb_flush_method", "O_DIRECT");
    }
    if (values.containsKey("Innodb_redo_log_enabled")) {
      demand("Innodb_redo_log_enabled", "ON");
    }
  }

  private void demand(String name, String sound) {
    String value = values.get(name);
    if (value == null) {
      session.warn(name + " cannot be read; make sure that it is " + sound);
    } else if (!value.equals(sound)) {
      lossy.add(name + " is " + value + ", so a crash can undo commits; set it to " + sound);
    }
  }

  private void judgeReplication() {
    String semi = "rpl_semi_sync_source_";
    if (number("slaves_connected") + number("dump_threads") + number(semi + "clients") == 0) {
      return;
    } else if (!"ON".equals(values.get(semi + "status"))
        || "0".equals(values.get(semi + "clients"))) {
      session.warn(
          "a replica follows this server asynchronously, so promoting it could repeat IDs; turn on"
              + " semisynchronous replication on both, or add a witness");
    } else if (!values.getOrDefault(semi + "wait_point", "AFTER_SYNC").equals("AFTER_SYNC")
        || "OFF"
            .equals(
                values.getOrDefault(semi + "wait_no_replica", values.get(semi + "wait_no_slave")))
        || number(semi + "timeout") < PATIENT_MS) {
      session.warn(
          "replication is semisynchronous, but a replica can still lack commits; set its wait_point"
              + " to AFTER_SYNC, wait_no_slave to ON and timeout to 4294967295");
    }
  }

  private double number(String name) {
    return Double.parseDouble(values.getOrDefault(name, "0"));
  }

  private void judgeEngine(Table table) {
    String sql =
        "SELECT COALESCE(engine, 'a view') FROM information_schema.tables"
            + " WHERE table_schema = DATABASE() AND table_name = ?";
    for (String[] row : session.query(sql, table.name)) {
      String uses = "table " + table.name + " uses " + row[0];
      if (row[0].matches("(?i)myisam|mrg_myisam|aria|memory|csv|archive|blackhole")) {
        lossy.add(
            uses
                + ", which may lose writes in a crash; run ALTER TABLE "
                + table
                + " ENGINE = InnoDB");
      } else if (!row[0].equalsIgnoreCase("innodb")) {
        session.warn(uses + ", whose durability cannot be checked");
      }
    }
  }
}
