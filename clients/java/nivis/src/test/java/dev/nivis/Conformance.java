package dev.nivis;

import static dev.nivis.Checks.assertDistinct;
import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.Checks.together;
import static dev.nivis.NivisException.Code.CLOSED;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.TIMEOUT;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.support.TransactionTemplate;

/** What must hold on every kind of database. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class Conformance {
  static final Settings STRICT = Settings.kind("segment").set("ordering", "strict");

  Site site;

  abstract Site newSite();

  @BeforeEach
  void makeSite() {
    site = newSite();
  }

  @AfterEach
  void closeSite() {
    site.close();
  }

  HikariDataSource pool(int size, boolean autoCommit) {
    HikariDataSource pool = new HikariDataSource();
    pool.setDataSource(site.direct);
    pool.setMaximumPoolSize(size);
    pool.setAutoCommit(autoCommit);
    return pool;
  }

  static List<String> threads() {
    Stream<String> names = Thread.getAllStackTraces().keySet().stream().map(Thread::getName);
    return names.filter(name -> name.startsWith("nivis-")).sorted().collect(Collectors.toList());
  }

  @Test
  void everyKindIssuesAndContinuesAfterARestart() {
    Settings invoices = Settings.kind("serial").set("pattern", "发票'\\{key}-{seq:4}");
    Nivis first = site.open(invoices);
    long flake = first.snowflake("snowflake").nextId();
    assertEquals(1_000_004 % 128, first.gene("gene").nextId(1_000_004) % 128);
    assertEquals("42", first.order("order").decode(first.order("order").nextId(42)).key());
    assertArrayEquals(new long[] {1, 2, 3}, first.segment("segment").nextIds(3));
    assertEquals("发票'\\SH-0001", first.serial("ids").nextId("SH"));
    assertEquals("发票'\\sh-0001", first.serial("ids").nextId("sh"));
    first.close();

    Nivis second = site.open(site.builder().storeId(first.storeId()));
    assertTrue(second.snowflake("snowflake").nextId() > flake);
    assertEquals(1001, second.segment("segment").nextId());
    assertEquals("发票'\\SH-0002", second.serial("ids").nextId("SH"));
  }

  @Test
  void nodesThatStartTogetherOnAnEmptyDatabaseShareNothing() {
    Settings single = Settings.kind("segment").set("step", 1).set("max_step", 1);
    List<Nivis> nodes =
        together(
            8,
            node ->
                site.open(site.builder().generator("ids", single).timeout(Duration.ofSeconds(20))));
    assertDistinct(together(8, node -> nodes.get(node).snowflake("snowflake").nextIds(100_000)));
    assertEquals(
        8,
        nodes.stream()
            .map(node -> node.snowflake("snowflake").status().worker())
            .distinct()
            .count());
    assertEquals(1, nodes.stream().map(Nivis::storeId).distinct().count());
    assertDistinct(
        together(
            8,
            node ->
                LongStream.generate(nodes.get(node).segment("ids")::nextId).limit(15).toArray()));
  }

  @Test
  void theIsolationLevelAndAutocommitOfThePoolDoNotMatter() {
    for (String level :
        Arrays.asList("READ_UNCOMMITTED", "READ_COMMITTED", "REPEATABLE_READ", "SERIALIZABLE")) {
      try (HikariDataSource pool = pool(3, level.contains("READ_"))) {
        pool.setTransactionIsolation("TRANSACTION_" + level);
        assertDistinct(
            together(
                3,
                node -> {
                  try (Nivis nivis =
                      Nivis.builder().dataSource(pool).generator("ids", STRICT).open()) {
                    return LongStream.generate(nivis.segment("ids")::nextId).limit(10).toArray();
                  }
                }));
      }
    }
    assertEquals(4 * 3 * 10 + 1, site.store().counter(Store.Kind.SEGMENT, "ids").next);
  }

  @Test
  void aCallersRollbackTakesNoGrantBack() {
    site.sql.execute("CREATE TABLE orders (id BIGINT)");
    try (HikariDataSource pool = pool(3, false)) {
      DataSource bound = new TransactionAwareDataSourceProxy(pool);
      long[] issued =
          new TransactionTemplate(new DataSourceTransactionManager(pool))
              .execute(
                  transaction -> {
                    new JdbcTemplate(bound).update("INSERT INTO orders VALUES (1)");
                    transaction.setRollbackOnly();
                    try (Nivis nivis = Nivis.open(bound)) {
                      return new long[] {
                        nivis.segment("segment").nextId(), nivis.snowflake("snowflake").nextId()
                      };
                    }
                  });
      assertEquals(0, site.sql.queryForObject("SELECT COUNT(*) FROM orders", Long.class));
      assertTrue(site.open().segment("segment").nextId() > issued[0]);
      assertTrue(
          site.worker("snowflake", 0).horizon
              > Layout.parse("twitter").decode(issued[1]).time().toEpochMilli());
    }
  }

  @Test
  void aConnectionThatIsInTheCallersTransactionIsRefusedAndLeftAlone() throws SQLException {
    site.sql.execute("CREATE TABLE orders (id BIGINT)");
    try (Connection connection = site.direct.getConnection()) {
      DataSource single = new SingleConnectionDataSource(connection, true);
      try (Nivis early = Nivis.builder().dataSource(single).generator("ids", STRICT).open()) {
        assertEquals(1, early.segment("ids").nextId());
        connection.setAutoCommit(false);
        new JdbcTemplate(single).update("INSERT INTO orders VALUES (1)");
        refused(STORE, early.segment("ids")::nextId, "another's transaction");
        refused(STORE, () -> Nivis.open(single), "another's transaction");
      }
      assertEquals(
          1, new JdbcTemplate(single).queryForObject("SELECT COUNT(*) FROM orders", Long.class));
      connection.rollback();
    }
    assertEquals(0, site.sql.queryForObject("SELECT COUNT(*) FROM orders", Long.class));
  }

  @Test
  void aPoolThatCallersHaveEmptiedStallsNothing() throws SQLException {
    Settings brief = Settings.kind("snowflake").set("window", "600ms");
    try (HikariDataSource pool = pool(2, true);
        Nivis nivis =
            Nivis.builder()
                .dataSource(pool)
                .generator("ids", STRICT)
                .generator("flakes", brief)
                .open();
        Connection last = pool.getConnection()) {
      assertTrue(last.isValid(5));
      assertEquals(1, nivis.segment("ids").nextId());
      nivis.snowflake("flakes");
      long horizon = site.worker("flakes", 0).horizon;
      eventually(() -> assertTrue(site.worker("flakes", 0).horizon > horizon));
    }
  }

  @Test
  void aPoolOfOneIsSharedAndItsConnectionComesBackAsItWas() throws SQLException {
    try (HikariDataSource pool = pool(1, false);
        Nivis nivis =
            Nivis.builder()
                .dataSource(pool)
                .generator("ids", STRICT)
                .keepConnection(false)
                .timeout(Duration.ofSeconds(1))
                .open()) {
      Segment ids = nivis.segment("ids");
      try (Connection only = pool.getConnection()) {
        assertFalse(only.getAutoCommit());
        assertEquals(0, only.getNetworkTimeout());
        refused(TIMEOUT, ids::nextId, "waited 1s");
      }
      eventually(() -> assertTrue(ids.nextId() > 0));
    }
  }

  @Test
  void closingFreesTheWorkerIdsTheConnectionAndTheThreads() {
    site.store();
    List<String> before = threads();
    try (HikariDataSource pool = pool(2, true)) {
      Nivis nivis = Nivis.open(pool);
      Snowflake ids = nivis.snowflake("snowflake");
      Segment counts = nivis.segment("segment");
      Serial serials = nivis.serial("serial");
      long last = ids.nextId();
      counts.nextId();
      Thread.currentThread().interrupt();
      nivis.close();
      assertTrue(Thread.interrupted());
      nivis.close();
      assertTrue(before.containsAll(threads()), threads().toString());
      assertEquals(0, pool.getHikariPoolMXBean().getActiveConnections());
      assertTrue(site.worker("snowflake", 0).isReleased);
      assertEquals(ids.decode(last).time().toEpochMilli() + 1, site.worker("snowflake", 0).horizon);
      refused(CLOSED, ids::nextId);
      refused(CLOSED, counts::nextId);
      refused(CLOSED, serials::nextId);
      refused(CLOSED, () -> nivis.snowflake("snowflake"));
    }
  }

  @Test
  void aCounterThatFellStopsEveryNodeUntilItIsRaised() {
    Segment witnessOfTheFall = site.open(STRICT).segment("ids");
    witnessOfTheFall.block(50_000);
    site.setTag("ids", 20_000);
    refused(CONFLICT, witnessOfTheFall::nextId, "at least 50001", "nivis counter raise");
    Segment fresh = site.open(STRICT).segment("ids");
    refused(CONFLICT, fresh::nextId, "at least 50001");
    assertFalse(fresh.status().isReady());

    site.setTag("ids", 60_000);
    site.put("marks", "segment:ids", "{\"format\":1,\"state\":\"raised\",\"to\":60000}");
    eventually(() -> assertTrue(witnessOfTheFall.nextId() >= 60_000));
    eventually(() -> assertTrue(fresh.nextId() >= 60_000));
  }

  @Test
  void aRetiredCounterStopsANodeThatHoldsValuesAndRaisesNoAlarm() {
    Settings trend = Settings.kind("segment").set("step", 1_000_000);
    Segment holding = site.open(trend).segment("ids");
    assertEquals(1, holding.nextId());
    site.put(
        "marks",
        "segment:ids",
        "{\"format\":1,\"state\":\"raised\",\"to\":9223372036854775807,\"retired\":1000001,"
            + "\"revision\":1}");
    site.setTag("ids", Long.MAX_VALUE);
    site.put("retired", "segment:ids", "{\"format\":1}");
    site.put("meta", "standing", "{\"format\":1,\"notices\":1}");
    refused(NOT_FOUND, site.open(trend).segment("ids")::nextId, "is retired");
    eventually(() -> assertEquals(0, holding.status().left()));
    refused(NOT_FOUND, holding::nextId, "is retired");
    assertEquals("ready", holding.status().toString());
  }

  @Test
  void aCounterEndsAtTheLargestLong() {
    Segment ids =
        site.open(Settings.kind("segment").set("start", Long.MAX_VALUE - 3)).segment("ids");
    refused(EXHAUSTED, () -> ids.nextIds(4), "room for 3 more");
    assertEquals(new IdRange(Long.MAX_VALUE - 3, Long.MAX_VALUE - 1), ids.block(3));
    refused(EXHAUSTED, ids::nextId);
  }

  @Test
  void tagsAreMatchedExactly() {
    site.store().create(Store.Kind.SEGMENT, "order", 500, 10);
    Nivis nivis = site.open();
    refused(INVALID_INPUT, () -> nivis.segment("order"), "\"segment:order\"");
    assertEquals(500, nivis.segment("segment:order").nextId());
    refused(NOT_FOUND, () -> nivis.segment("ORDER"), "nivis counter add");
    refused(NOT_FOUND, () -> nivis.segment("x' OR '1' = '1"));
    refused(INVALID_INPUT, () -> nivis.segment("order "), "blank");
  }

  @Test
  void leafsTableUnderAnotherNameIsFoundAndThenFollowed() {
    site.sql.execute(
        "CREATE TABLE t_leaf (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT, step INT)");
    site.sql.execute("INSERT INTO t_leaf VALUES ('pay', 7000, 100)");
    Nivis unaware = site.open();
    unaware.snowflake("snowflake").nextId();
    refused(CONFIG, unaware.segment("segment")::nextId, "table()");
    refused(CONFIG, () -> site.open(site.builder().table("t_lief")), "t_lief");

    assertEquals(7000, site.open(site.builder().table("t_leaf")).segment("pay").nextId());
    assertEquals(7100, site.open().segment("pay").nextId());
    assertEquals(2, site.sql.queryForObject("SELECT MAX(version) FROM nivis_format", Long.class));
    refused(CONFIG, () -> site.open(site.builder().table("other")), "\"t_leaf\"");
  }

  @Test
  void aDroppedTableIsNotMadeAgainAndANewerStoreIsLeftAlone() {
    site.open().close();
    site.sql.execute("DROP TABLE nivis_serials");
    refused(STORE, site::open, "nivis store recover", "CREATE TABLE IF NOT EXISTS nivis_serials");
    site.sql.execute("UPDATE nivis_format SET version = 99");
    refused(STORE, site::open, "format 99");
  }

  @Test
  void aWitnessCarriesAStoreOverARestore() {
    try (Site witness = newSite()) {
      Supplier<Nivis> node = () -> site.open(site.builder().witness(witness.dataSource));
      try (Nivis first = node.get()) {
        first.segment("segment").nextId();
      }
      Runnable restore = site.backup();
      Nivis before = node.get();
      long[] issued = before.segment("segment").nextIds(2500);
      long worker = before.snowflake("snowflake").status().worker().getAsLong();
      restore.run();
      try (Nivis after = node.get()) {
        assertTrue(after.segment("segment").nextId() > issued[2499]);
        assertNotEquals(worker, after.snowflake("snowflake").status().worker().getAsLong());
      }
      before.close();
    }
  }
}
