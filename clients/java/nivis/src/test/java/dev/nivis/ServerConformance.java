package dev.nivis;

import static dev.nivis.Checks.assertDistinct;
import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.Checks.together;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.STORE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.transaction.support.TransactionTemplate;

/** What must hold on every real server, alone and beside the nivis program that NIVIS_BIN names. */
@Tag("server")
abstract class ServerConformance extends Conformance {
  Server server;

  @TempDir Path folder;

  abstract Server start() throws Exception;

  @BeforeAll
  void startServer() throws Exception {
    server = start();
  }

  @AfterAll
  void stopServer() {
    if (server != null) {
      server.close();
    }
  }

  @Override
  Site newSite() {
    return server.site();
  }

  JdbcTemplate admin() {
    return server.admin(Server.database(site));
  }

  Nivis through(Relay relay, Settings settings) {
    DataSource relayed =
        new DriverManagerDataSource(
            server.url(relay.port(), Server.database(site)), "ids", Server.PASSWORD);
    return site.open(Nivis.builder().dataSource(relayed).generator("ids", settings));
  }

  /**
   * Runs the nivis program on the site, with more lines of configuration, and returns its output.
   */
  String nivis(String config, String... arguments) throws IOException, InterruptedException {
    assumeTrue(System.getenv("NIVIS_BIN") != null, "NIVIS_BIN names no nivis program");
    Path file =
        Files.write(
            folder.resolve("nivis.toml"),
            ("store = \"" + server.storeUrl(site) + "\"\n" + config).getBytes(UTF_8));
    List<String> command =
        new ArrayList<>(Arrays.asList(System.getenv("NIVIS_BIN"), "--config", file.toString()));
    Collections.addAll(command, arguments);
    Path out = folder.resolve("out");
    Path log = folder.resolve("log");
    int status =
        new ProcessBuilder(command)
            .redirectOutput(out.toFile())
            .redirectError(log.toFile())
            .start()
            .waitFor();
    assertEquals(0, status, new String(Files.readAllBytes(log), UTF_8));
    return new String(Files.readAllBytes(out), UTF_8).trim();
  }

  @Test
  void anAccountThatMayNotMakeTablesIsGivenTheStatements() {
    String database = Server.database(site);
    admin().execute(server.isPostgres() ? "CREATE ROLE app LOGIN" : "CREATE USER app");
    admin()
        .execute(
            server.isPostgres()
                ? "REVOKE CREATE ON SCHEMA public FROM PUBLIC"
                : "GRANT SELECT, INSERT, UPDATE ON " + database + ".* TO app");
    Nivis.Builder limited =
        Nivis.builder().dataSource(new DriverManagerDataSource(site.url, "app", ""));
    String schema = Nivis.schema(server.product.name());
    refused(STORE, limited::open, schema);
    Arrays.stream(schema.split(";\n")).forEach(site.sql::execute);
    if (server.isPostgres()) {
      site.sql.execute("GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO app");
    }
    Nivis nivis = site.open(limited);
    assertEquals(1, nivis.segment("segment").nextId());
    assertTrue(nivis.snowflake("snowflake").nextId() > 0);
  }

  @Test
  void aTransactionThatWasBegunInSqlIsRefusedThoughTheDriverKnowsNothingOfIt() {
    try (HikariDataSource pool = pool(1, true)) {
      pool.setConnectionInitSql("START TRANSACTION");
      refused(STORE, () -> Nivis.open(pool), "another's transaction");
      assertEquals(0, pool.getHikariPoolMXBean().getActiveConnections());
    }
  }

  @Test
  void aRangeWhoseReplyWasLostIsSkipped() throws IOException {
    try (Relay relay = new Relay(server.port())) {
      Segment ids = through(relay, STRICT).segment("ids");
      assertEquals(1, ids.nextId());
      relay.cutAfter.set("SELECT g.body");
      assertEquals(3, ids.nextId());
    }
  }

  @Test
  void aConnectionThatDiesInSilenceHangsNeitherCallersNorClose() throws IOException {
    site.store();
    List<String> before = threads();
    try (Relay relay = new Relay(server.port())) {
      Nivis closing = through(relay, STRICT);
      Nivis staying = through(relay, STRICT);
      assertEquals(1, closing.segment("ids").nextId());
      assertEquals(2, staying.segment("ids").nextId());
      relay.freeze();
      together(
          2,
          node -> {
            if (node == 0) {
              closing.close();
            } else {
              eventually(() -> assertTrue(staying.segment("ids").nextId() > 2));
              staying.close();
            }
            return node;
          });
      assertTrue(before.containsAll(threads()), threads().toString());
    }
  }

  @Test
  void leafsOwnTransactionAndJavaTakeDifferentRanges() {
    String table = server.isPostgres() ? "leaf" : "leaf_alloc";
    site.sql.execute(
        "CREATE TABLE "
            + table
            + " (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT NOT NULL, step INT NOT NULL)");
    site.sql.execute("INSERT INTO " + table + " VALUES ('pay', 1, 10)");
    Segment ids = site.open(site.builder().table(table)).segment("pay");
    TransactionTemplate transaction =
        new TransactionTemplate(new DataSourceTransactionManager(site.direct));
    Supplier<LongStream> leaf =
        () ->
            transaction.execute(
                status -> {
                  site.sql.update(
                      "UPDATE " + table + " SET max_id = max_id + step WHERE biz_tag = 'pay'");
                  long end =
                      site.sql.queryForObject(
                          "SELECT max_id FROM " + table + " WHERE biz_tag = 'pay'", Long.class);
                  return LongStream.range(end - 10, end);
                });
    assertDistinct(
        together(
            2,
            side ->
                side == 0
                    ? Stream.generate(leaf).limit(20).flatMapToLong(range -> range).toArray()
                    : LongStream.generate(ids::nextId).limit(200_000).toArray()));
  }

  @Test
  void theNivisProgramAndJavaContinueEachOther() throws Exception {
    String config =
        "[generators.inv]\n"
            + "kind = \"serial\"\n"
            + "pattern = \"票{yyyy}-{key}-{seq:4}\"\n"
            + "timezone = \"asia/shanghai\"\n";
    assertTrue(nivis(config, "next", "inv", "--key", "SH").endsWith("-SH-0001"));
    long theirs = Long.parseLong(nivis(config, "next", "snowflake"));
    assertEquals("1", nivis(config, "next", "segment"));
    assertEquals(
        Nivis.schema(server.product.name()).replaceAll("--.*|\\s", ""),
        nivis(config, "schema").replaceAll("--.*|\\s", ""));

    Nivis java = site.open();
    assertTrue(java.serial("inv").nextId("SH").endsWith("-SH-0002"));
    assertEquals(1001, java.segment("segment").nextId());
    long ours = java.snowflake("snowflake").nextId();
    assertTrue(ours > theirs);
    assertTrue(nivis(config, "store", "info").contains(java.storeId()));

    assertTrue(nivis(config, "next", "inv", "--key", "SH").endsWith("-SH-0003"));
    assertEquals(
        1,
        Layout.parse("twitter")
            .decode(Long.parseLong(nivis(config, "next", "snowflake")))
            .worker());
    String pid = Long.toString(Host.holder().number("pid"));
    assertTrue(nivis(config, "workers").contains(pid));
    assertTrue(
        nivis(config, "decode", "--generator", "snowflake", Long.toString(ours)).contains(pid));
  }

  @Test
  void theOperatorsRemediesForAFallAndARestoreWork() throws Exception {
    nivis("", "counter", "add", "pay", "--start", "100", "--ordering", "strict");
    Segment ids = site.open().segment("pay");
    assertEquals(new IdRange(100, 199), ids.block(100));
    site.setTag("pay", 150);
    refused(CONFLICT, ids::nextId, "nivis counter raise");
    nivis("", "counter", "raise", "pay", "--to", "1000");
    eventually(() -> assertEquals(1000, ids.nextId()));

    Runnable restore = site.backup();
    Map<String, String> pulses = site.store().list("pulses");
    ids.block(5000);
    eventually(() -> assertNotEquals(pulses, site.store().list("pulses")));
    restore.run();
    eventually(() -> refused(CONFLICT, ids::nextId, "nivis store recover"));
    nivis("", "store", "recover", "--margin", "10", "--serial-margin", "10");
    eventually(() -> assertTrue(ids.nextId() > 6000));
  }

  @Test
  void aRunningProcessFollowsTheOperatorsNewStepAndRetirement() throws Exception {
    nivis("", "counter", "add", "pay", "--step", "100");
    Segment ids = site.open().segment("pay");
    assertEquals(1, ids.nextId());
    nivis("", "counter", "set-step", "pay", "50000");
    ids.nextIds(100);
    assertTrue(ids.status().left() > 40_000);
    nivis("", "counter", "retire", "pay");
    eventually(() -> assertEquals(0, ids.status().left()));
    refused(NOT_FOUND, ids::nextId, "is retired");
  }

  @Test
  void javaAndTheNivisProgramShareAWitness() throws Exception {
    try (Site witness = newSite()) {
      String config = "witness = \"" + server.storeUrl(witness) + "\"\n";
      Nivis early = site.open(STRICT);
      assertEquals(1, early.segment("ids").nextId());
      refused(
          CONFLICT,
          () -> site.open(site.builder().witness(witness.dataSource)),
          "nivis store sync");
      nivis(config, "store", "sync");
      refused(CONFLICT, early.segment("ids")::nextId, "witness()");
      early.close();

      Runnable emptyTheWitness = () -> witness.sql.execute("DELETE FROM nivis_records");
      Runnable restore = site.backup();
      try (Nivis java = site.builder().witness(witness.dataSource).open()) {
        assertEquals(2, java.segment("ids").nextId());
      }
      restore.run();
      assertEquals("3", nivis(config, "next", "ids"));
      restore.run();
      try (Nivis java = site.builder().witness(witness.dataSource).open()) {
        assertEquals(4, java.segment("ids").nextId());
      }
      emptyTheWitness.run();
      try (Nivis java = site.builder().witness(witness.dataSource).open()) {
        assertEquals(5, java.segment("ids").nextId());
      }
      restore.run();
      assertEquals("6", nivis(config, "next", "ids"));
    }
  }

  @Test
  void aMoveStopsJavaWhichThenContinuesOnTheNewStore() throws Exception {
    try (Site target = newSite()) {
      Nivis old = site.open(STRICT);
      assertEquals(1, old.segment("ids").nextId());
      nivis("", "store", "move", "--to", server.storeUrl(target));
      refused(STORE, old.segment("ids")::nextId, "has moved to", Server.database(target));
      refused(STORE, site::open, "has moved to");
      assertEquals(2, target.open(target.builder().storeId(old.storeId())).segment("ids").nextId());
    }
  }
}
