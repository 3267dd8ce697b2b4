package dev.nivis;

import static dev.nivis.Checks.assertDistinct;
import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.Checks.together;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.STORE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.stream.LongStream;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** What must hold on both MySQL and MariaDB. */
abstract class MySqlConformance extends ServerConformance {
  /** Runs {@code work} while a global variable has another value. */
  private void with(String variable, String value, String usual, Runnable work) {
    admin().execute("SET GLOBAL " + variable + " = " + value);
    try {
      work.run();
    } finally {
      admin().execute("SET GLOBAL " + variable + " = " + usual);
    }
  }

  @Test
  void aServerOrATableThatCanLoseCommitsIsRefusedUnlessAllowed() {
    with(
        "innodb_flush_log_at_trx_commit",
        "2",
        "1",
        () -> {
          refused(STORE, site::open, "innodb_flush_log_at_trx_commit is 2", "set it to 1");
          assertEquals(
              1, site.open(site.builder().allowLossyStore(true)).segment("segment").nextId());
        });
    site.sql.execute("ALTER TABLE leaf_alloc ENGINE = MyISAM");
    String remedy = "ALTER TABLE leaf_alloc ENGINE = InnoDB";
    refused(STORE, site::open, remedy);
    site.sql.execute(remedy);
    assertEquals(1001, site.open().segment("segment").nextId());
  }

  @Test
  void grantsAreCommittedThoughSqlHasTurnedAutocommitOff() {
    try (HikariDataSource pool = pool(1, true)) {
      pool.setConnectionInitSql("SET autocommit = 0");
      try (Nivis nivis = Nivis.open(pool)) {
        assertEquals(1, nivis.segment("segment").nextId());
        assertEquals(1001, site.sql.queryForObject("SELECT max_id FROM leaf_alloc", Long.class));
      }
    }
  }

  @Test
  void aPairIsRefusedOnceBothEndsHaveBecomeLossy() {
    try (Site witness = newSite();
        Nivis nivis = site.builder().witness(witness.dataSource).generator("ids", STRICT).open()) {
      assertEquals(1, nivis.segment("ids").nextId());
      with(
          "innodb_flush_log_at_trx_commit",
          "2",
          "1",
          () -> {
            killConnections();
            refused(STORE, nivis.segment("ids")::nextId, "innodb_flush_log_at_trx_commit is 2");
          });
    }
  }

  private void killConnections() {
    String ours = "SELECT id FROM information_schema.processlist WHERE user = 'ids'";
    admin().queryForList(ours, Long.class).forEach(id -> admin().execute("KILL " + id));
  }

  @Test
  void aLossyStoreIsAcceptedBesideADurableWitness() {
    site.store();
    site.sql.execute("ALTER TABLE leaf_alloc ENGINE = MyISAM");
    try (Site witness = newSite();
        Nivis nivis = site.builder().witness(witness.dataSource).open()) {
      assertEquals(1, nivis.segment("segment").nextId());
    }
  }

  @Test
  void aServerThatHasBecomeLossyIsRefusedOnReconnecting() {
    Segment ids = site.open(STRICT).segment("ids");
    assertEquals(1, ids.nextId());
    with(
        "innodb_flush_log_at_trx_commit",
        "2",
        "1",
        () -> {
          killConnections();
          refused(STORE, ids::nextId, "innodb_flush_log_at_trx_commit is 2");
        });
    eventually(() -> assertEquals(2, ids.nextId()));
  }

  @Test
  void aDemotedPrimaryGrantsNothingEvenToAnAdministrator() {
    Nivis.Builder root =
        Nivis.builder().dataSource(admin().getDataSource()).timeout(Duration.ofMillis(700));
    Segment ids = site.open(root.generator("ids", STRICT)).segment("ids");
    eventually(() -> assertTrue(ids.nextId() > 0));
    with(
        "read_only",
        "ON",
        "OFF",
        () -> assertTrue(assertThrows(NivisException.class, ids::nextId).isRetryable()));
    eventually(() -> assertTrue(ids.nextId() > 1));
  }

  @Test
  void aTriggerThatHidesTheSumCostsOneRangeAndNoSecondStatement() {
    site.store();
    site.sql.execute("CREATE TABLE log (id BIGINT AUTO_INCREMENT PRIMARY KEY)");
    admin()
        .execute(
            "CREATE TRIGGER audit AFTER UPDATE ON leaf_alloc FOR EACH ROW INSERT INTO log VALUES"
                + " ()");
    List<long[]> taken =
        together(
            3,
            node ->
                LongStream.generate(site.open(STRICT).segment("ids")::nextId).limit(10).toArray());
    assertDistinct(taken);
    long highest = taken.stream().mapToLong(ids -> ids[9]).max().getAsLong();
    assertTrue(highest <= 33, "" + highest);
    assertEquals(highest + 1, site.store().counter(Store.Kind.SEGMENT, "ids").next);
  }

  @Test
  void aNarrowColumnIsNeverClippedAndALooseCollationNeverMixesTags() throws SQLException {
    site.sql.execute(
        "CREATE TABLE leaf_alloc (biz_tag VARCHAR(128) PRIMARY KEY, max_id INT, step INT)");
    site.sql.execute("INSERT INTO leaf_alloc VALUES ('IDS', 1, 10), ('full', 2147483640, 100)");
    try (Connection connection = site.direct.getConnection()) {
      DataSource lax = new SingleConnectionDataSource(connection, true);
      new JdbcTemplate(lax).execute("SET sql_mode = ''");
      try (Nivis nivis = Nivis.builder().dataSource(lax).generator("ids", STRICT).open()) {
        refused(EXHAUSTED, nivis.segment("full")::nextId, "widen");
        refused(CONFLICT, nivis.segment("ids")::nextId, "collation");
      }
      assertEquals("", new JdbcTemplate(lax).queryForObject("SELECT @@sql_mode", String.class));
    }
  }
}
