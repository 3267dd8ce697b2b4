package dev.nivis;

import static dev.nivis.Checks.refused;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.STORE;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.TimeZone;
import java.util.concurrent.CountDownLatch;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** Settings, IDs and records that must be refused, with words that say why. */
class SettingsTest {
  private static void refuses(String kind, String key, Object value, String... words) {
    Settings settings = Settings.kind(kind).set(key, value);
    Nivis.Builder unreachable = Nivis.builder().dataSource(new DriverManagerDataSource());
    refused(CONFIG, unreachable.generator("ids", settings)::open, words);
  }

  @Test
  void whatDoesNotFitIsRefusedBeforeTheStoreIsTouched() {
    refuses("snowflake", "worker", 32, "worker", "0 to 31");
    refuses("snowflake", "worker", -1, "0 to 31");
    refuses("snowflake", "worker_range", "0,1024", "0 to 1023");
    refuses("snowflake", "layout", "time:41,worker:12,sequence:12", "65 bits");
    refuses("snowflake", "layout", "sequence:12,time:41", "below its time");
    refuses("snowflake", "layout", "worker:11,time:41,sequence:12", "negative");
    refuses("snowflake", "layout", "gene", "kind");
    refuses("snowflake", "layout", "twiter", "twitter");
    refuses("snowflake", "epoch", "2024-01-01T00:00:00", "offset");
    refuses("snowflake", "epoch", 1_700_000_000, "1700000000000");
    refuses("snowflake", "window", Duration.ofMillis(100), "at least 600ms");
    refuses("snowflake", "window", "soon", "\"60s\"");
    refuses("gene", "shards", 129, "1 to 128");
    refuses("order", "worker", 100, "0 to 99");
    refuses("order", "timezone", "America/New_York", "twice", "-05:00");
    refuses("serial", "timezone", "Asia/Beijing", "Asia/Shanghai");
    refuses("segment", "offset", 1, "increment");
    refused(CONFIG, Nivis.builder()::open, "dataSource()");
    refused(CONFIG, () -> Nivis.builder().region(2, 2), "2/2");
    refused(CONFIG, () -> Nivis.builder().table("leaf; DROP TABLE x"), "not a table's name");
    refused(CONFIG, () -> Nivis.schema("oracle"), "PostgreSQL");
  }

  @Test
  void whatOnlyAServerCanDoIsRefusedByName() {
    refuses("uuid7", "space", "x", "uuid7");
    refuses("snowflake", "lanes", 4, "lanes", "cannot honour");
    refuses("snowflake", "on_clock_back", "wait", "on_clock_back", "continue");
    refuses("snowflake", "prefix", "T", "\"prefix\"", "nivis server");
    refuses("serial", "ledger", true, "\"ledger\"");
    refuses("serial", "pattern", "{FY-1}-{seq:4}", "{FY-1}");
  }

  @Test
  void typedValuesMeanWhatTheirTextsDo() {
    Layout layout =
        Layout.parse("leaf")
            .withEpoch(Instant.parse("2023-12-31T16:00:00Z"))
            .withTick(Duration.ofMillis(10));
    Settings texts =
        Settings.kind("snowflake")
            .set("layout", "leaf")
            .set("epoch", "2024-01-01T00:00:00+08:00")
            .set("tick", "10ms");
    assertEquals(layout, new Recipe("ids", texts).layout);
    assertEquals(
        layout, new Recipe("ids", Settings.kind("snowflake").set("layout", layout)).layout);
    assertEquals(
        layout.epoch(), new Recipe("ids", texts.set("epoch", layout.epoch())).layout.epoch());
    assertEquals(
        5_400_000, new Recipe("ids", texts.set("max_lag", Duration.ofMinutes(90))).window.maxLagMs);
  }

  @Test
  void theHostsZoneAndLocaleChangeNothing() {
    TimeZone zone = TimeZone.getDefault();
    Locale locale = Locale.getDefault();
    try (Site site = Site.h2()) {
      TimeZone.setDefault(TimeZone.getTimeZone("America/New_York"));
      Locale.setDefault(Locale.forLanguageTag("tr-TR-u-nu-arab"));
      Nivis nivis = site.open(site.builder(new ManualClock(ManualClock.START)));
      assertTrue(nivis.order("order").nextId(42).startsWith("261226063015120000042"));
      assertEquals("2026360260600000001", nivis.serial("serial").nextId());
      assertEquals(Layout.parse("twitter"), Layout.parse("TWITTER"));
    } finally {
      TimeZone.setDefault(zone);
      Locale.setDefault(locale);
    }
  }

  @Test
  void aRecordedDefinitionIsFollowedWithThisNodesOwnLimits() {
    try (Site site = Site.h2()) {
      site.open(Settings.kind("snowflake").set("layout", "js53")).snowflake("ids");
      Snowflake ids = site.open(Settings.recorded().set("worker_range", "8,9")).snowflake("ids");
      assertEquals(8, ids.decode(ids.nextId()).worker());
      assertTrue(ids.nextId() < 1L << 53);
      refused(
          CONFLICT,
          () -> site.open(Settings.kind("snowflake")).snowflake("ids"),
          "epoch is \"1288834974657\" here");
      refused(INVALID_INPUT, () -> site.open().gene("ids"), "kind snowflake");
      refused(
          NOT_FOUND, () -> site.open(site.builder().builtins(false)).gene("gene"), "generator()");
    }
  }

  @Test
  void whatNoGeneratorMadeIsNotDecoded() {
    refused(INVALID_INPUT, () -> Layout.parse("js53").decode(1L << 53), "does not fit");
    refused(INVALID_INPUT, () -> Layout.parse("twitter").decode(-1), "does not fit");
    refused(
        INVALID_INPUT, () -> Layout.parse("seata").bounds(Instant.MIN, Instant.MAX), "time column");
    assertEquals(
        new IdRange(0, Long.MAX_VALUE), Layout.parse("twitter").bounds(Instant.MIN, Instant.MAX));
    Pattern pattern = new Pattern("A{yy}{MM}{dd}-{seq}", false);
    for (String text :
        Arrays.asList(
            "A260229-1",
            "A261301-1",
            "B260228-1",
            "A260228-01",
            "A260228-",
            "A26022x-1",
            "A260228-9999999999999999999")) {
      refused(INVALID_INPUT, () -> pattern.decode(text, ZoneOffset.UTC), text);
    }
  }

  @Test
  void aDamagedRecordIsAlwaysTheSameError() {
    String whole =
        "{\"format\":1,\"a\":[-5,18446744073709551615,null,true],\"b\":{\"c\":\"票\\\"\\\\\\n"
            + "\\u0001\"}}";
    assertEquals(whole, Json.record(whole).toString());
    Random random = new Random(1);
    for (int round = 0; round < 5000; round++) {
      char[] text = whole.substring(0, whole.length() - random.nextInt(3)).toCharArray();
      text[random.nextInt(text.length)] = whole.charAt(random.nextInt(whole.length()));
      try {
        Json record = Json.record(new String(text));
        assertEquals(record, Json.record(record.toString()));
      } catch (NivisException refusal) {
        assertEquals(STORE, refusal.code());
      }
    }
  }

  @Test
  void anAddressIsWrittenAsOtherNodesWriteItAndHoldsNoPassword() {
    assertEquals(
        "mysql://ids@db:3306/leaf",
        Session.address("jdbc:mariadb://db/leaf?user=ids&password=secret", "ids"));
    assertEquals(
        "mysql://ids@a:1,b:3306/leaf",
        Session.address("jdbc:mysql:loadbalance://ids:secret@a:1,b/leaf", "ids@10.0.0.1"));
    assertEquals(
        "postgres://ids@pg:5432/ids",
        Session.address("jdbc:postgresql://pg/ids?password=secret", "ids"));
    assertFalse(
        Session.address("jdbc:mysql://(host=a,password=secret)/leaf", "ids").contains("secret"));
    assertEquals("h2:mem:ids", Session.address("jdbc:h2:mem:ids;PASSWORD=secret", "sa"));
  }

  @Test
  void aDataSourceThatNeverAnswersDoesNotHoldAnInterruptedCaller() {
    List<String> before = Conformance.threads();
    Thread caller = Thread.currentThread();
    DataSource exhausted =
        new DelegatingDataSource() {
          @Override
          public Connection getConnection() throws SQLException {
            caller.interrupt();
            try {
              new CountDownLatch(1).await();
            } catch (InterruptedException e) {
              throw new SQLException(e);
            }
            throw new AssertionError();
          }
        };
    refused(UNAVAILABLE, () -> Nivis.open(exhausted), "interrupted");
    assertTrue(Thread.interrupted());
    assertTrue(before.containsAll(Conformance.threads()));
  }
}
