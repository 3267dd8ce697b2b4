package dev.nivis;

import static dev.nivis.Checks.assertDistinct;
import static dev.nivis.Checks.assertRising;
import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.Checks.together;
import static dev.nivis.NivisException.Code.CLOSED;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.NO_ROUTE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What only Java's handles offer, on a real server. tests/conformance has the rest. */
class LendingTest {
  private Lender lender;
  private Nivis nivis;

  @BeforeEach
  void connect(@TempDir Path folder) throws Exception {
    Words.LOG.setUseParentHandlers(false);
    lender =
        new Lender(
            folder,
            "[generators]",
            "sony = { kind = 'snowflake', layout = 'sonyflake' }",
            "hundred = { kind = 'gene', shards = 100 }",
            "batched = { kind = 'gene', shards = 100, worker_range = [0, 0], window = '1s' }",
            "brief = { kind = 'snowflake', window = '600ms' }",
            "customers = { kind = 'snowflake', prefix = 'cus_' }",
            "strict = { kind = 'segment', ordering = 'strict' }",
            "odd = { kind = 'segment', ordering = 'strict', increment = 2, offset = 1 }",
            "daily = { kind = 'serial', pattern = '{yyyy}{MM}{dd}-{seq:2}', max_backdate = '9d' }",
            "ledgered = { kind = 'serial', pattern = 'L-{key}-{yyyy}-{seq:2}', ledger = true }",
            "invoices = { kind = 'serial', pattern = 'FP-{key}-{seq:4}' }");
    nivis = Nivis.builder().servers(lender.url()).timeout(Duration.ofSeconds(60)).open();
  }

  @AfterEach
  void close() {
    if (lender != null) {
      nivis.close();
      lender.close();
    }
  }

  @Test
  void aNameAloneFindsTheHandleOfItsKind() throws Exception {
    lender.nivis("counter", "add", "订单 50%");
    assertInstanceOf(Snowflake.class, nivis.generator("sony"));
    assertInstanceOf(Gene.class, nivis.generator("gene"));
    assertInstanceOf(Order.class, nivis.generator("order"));
    assertInstanceOf(Serial.class, nivis.generator("invoices"));
    assertEquals(1, ((Segment) nivis.generator("订单 50%")).nextId());
    assertEquals(1, ((Segment) nivis.generator("strict")).nextId());
    assertEquals(36, ((Text) nivis.generator("uuid7")).nextId().length());
    assertTrue(((Text) nivis.generator("customers")).nextId().startsWith("cus_"));
    assertSame(nivis.text("customers"), nivis.generator("customers"));
    assertEquals(8, nivis.statuses().values().stream().filter(Status::isReady).count());

    // Fetching its text leaves the name to the handle that borrows.
    long fetched = Long.parseLong(nivis.text("snowflake").nextId());
    assertEquals(0, ((Snowflake) nivis.generator("snowflake")).decode(fetched).worker());
    refused(NOT_FOUND, () -> nivis.generator("nothing"));
    refused(INVALID_INPUT, () -> nivis.gene("sony"), "snowflake");
    try (Nivis astray = Nivis.connect(lender.url() + "/wrong")) {
      refused(NO_ROUTE, () -> astray.snowflake("snowflake"));
    }
  }

  @Test
  void handlesDecodeWithTheServersSettings() {
    Snowflake sony = nivis.snowflake("sony");
    assertEquals(Layout.parse("sonyflake"), sony.layout());
    Instant before = Instant.now().minusSeconds(60);
    long[] ids = sony.nextIds(1000);
    assertRising(ids);
    IdRange range = sony.bounds(before, Instant.now().plusSeconds(60));
    assertTrue(range.first() < ids[0] && ids[999] < range.last());
    assertEquals(sony.status().worker().getAsLong(), sony.decode(ids[0]).worker());

    for (String name : Arrays.asList("hundred", "batched")) {
      Gene gene = nivis.gene(name);
      assertEquals(42, gene.decode(gene.nextId(1_000_042)).fields().get("shard"));
      refused(INVALID_INPUT, () -> gene.shard(1, 8), "divisor of 100");
      assertEquals(name.equals("hundred"), gene.status().worker().isPresent());
    }
    assertEquals(5, nivis.gene("gene").shard(nivis.gene("gene").nextId(133), 8));

    Serial invoices = nivis.serial("invoices");
    assertEquals(Arrays.asList("FP-SH-0001", "FP-SH-0002"), invoices.nextIds("SH", 2));
    assertEquals("SH {seq=2}", invoices.decode("FP-SH-0002").toString());
    refused(INVALID_INPUT, () -> invoices.decode("FP"));
    assertFalse(invoices.status().problem().isPresent());
    Decoded order = nivis.order("order").decode(nivis.order("order").nextId(42));
    assertEquals("42", order.key());
    assertTrue(order.time().isAfter(before));
  }

  @Test
  void aSerialTakesADocumentDate() {
    LocalDate date = LocalDate.now(ZoneOffset.UTC).minusDays(3);
    Serial daily = nivis.serial("daily");
    assertEquals(date.toString().replace("-", "") + "-01", daily.nextId(null, date));
    refused(INVALID_INPUT, () -> daily.nextId(null, date.minusDays(30)), "max_backdate");
  }

  @Test
  void aRequestIdKeepsItsNumberThroughALostReply() throws Exception {
    LocalDate date = LocalDate.now(ZoneOffset.UTC);
    String stem = "L-UK-" + date.getYear();
    String request = "订单 7&count=2";
    try (Relay relay = new Relay(URI.create(lender.url()).getPort());
        Nivis cut =
            Nivis.builder()
                .servers("http://127.0.0.1:" + relay.port())
                .timeout(Duration.ofSeconds(60))
                .open()) {
      relay.cutAfter.set("request=");
      assertEquals(stem + "-01", cut.serial("ledgered").nextId("UK", date, request));
      assertNull(relay.cutAfter.get());
    }
    Serial serial = nivis.serial("ledgered");
    assertEquals(stem + "-02", serial.nextId("UK", date, "another"));
    assertEquals(stem + "-01", serial.nextId("UK", date, request));
    refused(CONFLICT, () -> serial.nextId("DE", date, request));
    assertEquals("ready", serial.status().toString());
    refused(INVALID_INPUT, () -> serial.nextId("UK", date, null));
    refused(INVALID_INPUT, () -> nivis.serial("serial").nextId(null, null, "r"), "ledger");
    try (Site site = Site.h2()) {
      refused(CONFIG, () -> site.open().serial("serial").nextId(null, null, "r"), "Nivis.connect");
    }
  }

  @Test
  void batchesAndBlocksShareNoIdWithSingleCalls() {
    Gene gene = nivis.gene("batched");
    Segment segment = nivis.segment("segment");
    assertDistinct(
        together(
            4,
            at ->
                at < 2
                    ? gene.nextIds(7, 3000)
                    : LongStream.generate(() -> gene.nextId(7)).limit(3000).toArray()));
    List<long[]> counted =
        new ArrayList<>(
            together(
                4,
                at ->
                    at < 2
                        ? segment.nextIds(250_000)
                        : LongStream.generate(segment::nextId).limit(3000).toArray()));
    IdRange block = segment.block(5000);
    counted.add(LongStream.rangeClosed(block.first(), block.last()).toArray());
    counted.add(segment.nextIds(10));
    assertDistinct(counted);

    assertEquals("1..10", nivis.segment("strict").block(10).toString());
    refused(INVALID_INPUT, () -> nivis.segment("odd").block(2), "nextIds");
  }

  @Test
  void theStatusShowsAnOutageAndItsEnd() throws Exception {
    Snowflake ids = nivis.snowflake("brief");
    lender.kill();
    eventually(() -> assertTrue(ids.status().lag().toMillis() > 0));
    assertTrue(ids.status().isReady() && ids.status().problem().isPresent());
    long coasting = ids.nextId();
    lender.start();
    eventually(() -> assertEquals("ready", ids.status().toString()));
    assertTrue(ids.nextId() > coasting);
  }

  @Test
  void anotherShutdownHookCanStillTakeIds() throws Exception {
    Snowflake ids = nivis.snowflake("snowflake");
    long before = ids.nextId();
    nivis.giveBack();
    assertTrue(lender.nivis("workers", "snowflake").contains("released"));
    assertFalse(ids.status().worker().isPresent());
    assertTrue(ids.nextId() > before);
    assertTrue(ids.status().worker().isPresent());
  }

  @Test
  void anExitBesideACloseWaitsOnlyForTheRelease() throws Exception {
    for (int round = 0; round < 10; round++) {
      Nivis own = Nivis.builder().servers(lender.url()).timeout(Duration.ofDays(1)).open();
      own.snowflake("snowflake").nextId();
      List<Runnable> endings = Arrays.asList(own::giveBack, own::close);
      together(2, at -> CompletableFuture.runAsync(endings.get(at), Runnable::run).join());
      own.giveBack();
    }
    String workers = lender.nivis("workers", "snowflake");
    assertEquals(1, workers.split(" held ", -1).length - 1, "the server's alone: " + workers);
  }

  @Test
  void closingEndsEveryThread() {
    Set<Thread> earlier = Thread.getAllStackTraces().keySet();
    Nivis own = Nivis.connect(lender.url());
    Snowflake ids = own.snowflake("snowflake");
    Text texts = own.text("uuid7");
    own.segment("segment").nextId();
    own.close();
    refused(CLOSED, ids::nextId);
    refused(CLOSED, texts::nextId);
    eventually(
        () ->
            assertEquals(
                Collections.emptyList(),
                Thread.getAllStackTraces().keySet().stream()
                    .filter(thread -> !earlier.contains(thread))
                    .filter(thread -> thread.getName().startsWith("nivis"))
                    .collect(Collectors.toList())));
  }
}
