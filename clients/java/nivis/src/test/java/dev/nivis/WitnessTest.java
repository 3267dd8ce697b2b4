package dev.nivis;

import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.LocalDate;
import java.util.Collections;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.datasource.DelegatingDataSource;

/** Which stores and witnesses are accepted as a pair, and how each is rebuilt from the other. */
class WitnessTest {
  private final Site site = Site.h2();
  private final Site witness = Site.h2();

  @AfterEach
  void close() {
    site.close();
    witness.close();
  }

  private Nivis.Builder paired() {
    return site.builder().witness(witness.dataSource).generator("ids", Conformance.STRICT);
  }

  private static void empty(Site emptied) {
    emptied.sql.execute(
        "DELETE FROM nivis_records; DELETE FROM nivis_segments; DELETE FROM nivis_serials");
  }

  @Test
  void aCounterWhoseMakerNeverToldTheWitnessComesBackToo() {
    Segment ids = site.open(paired()).segment("ids");
    site.store().create(Store.Kind.SEGMENT, "ids", 1, 1000);
    // This reads and marks the counter, and takes nothing from it.
    refused(NivisException.Code.EXHAUSTED, () -> ids.block(Long.MAX_VALUE));
    site.sql.execute("DELETE FROM nivis_segments");
    assertEquals(1, ids.nextId());
  }

  @Test
  void anEmptiedStoreIsRebuiltOnlyForANodeThatNamesIt() {
    Nivis first = site.open(paired().region(1, 2));
    long last = first.segment("ids").nextIds(50)[49];
    long flake = first.snowflake("snowflake").nextId();
    first.close();
    empty(site);
    refused(
        CONFLICT, () -> site.open(paired().region(1, 2)), "storeId(\"" + first.storeId() + "\")");
    Nivis second =
        site.open(site.builder().witness(witness.dataSource).region(1, 2).storeId(first.storeId()));
    assertEquals(last + 2, second.segment("ids").nextId());
    assertTrue(second.snowflake("snowflake").nextId() > flake);
  }

  @Test
  void aPrunedPeriodStaysClosedThoughOnlyOneEndKnowsOfIt() {
    Settings yearly = Settings.kind("serial").set("pattern", "{yyyy}-{seq}");
    Nivis nivis = site.open(paired().generator("a", yearly.set("max_backdate", "18000d")));
    Serial serial = nivis.serial("a");
    Object cutoffs =
        Collections.singletonList(
            Json.parse("{\"pattern\":\"{yyyy}-{seq}\",\"before\":\"2025-01-01\"}"));
    witness.store().update(Pact.GROUP, Pact.ROLE, head -> head.put(Cutoffs.FIELD, cutoffs));
    Runnable old = () -> serial.nextId(null, LocalDate.of(2024, 12, 31));
    refused(NivisException.Code.INVALID_INPUT, old::run, "closed for good");
    assertEquals("2025-1", serial.nextId(null, LocalDate.of(2025, 1, 1)));
    for (Site lost : new Site[] {site, witness}) {
      empty(lost);
      Supplier<Json> restored =
          () ->
              lost == site
                  ? site.store().record(Standing.META, Standing.KEY)
                  : witness.store().record(Pact.GROUP, Pact.ROLE);
      eventually(() -> assertTrue(new Cutoffs(restored.get()).cover("2024-{}")));
    }
  }

  @Test
  void aRunningNodeRidesOutTheLossOfOneEndAndThenOfTheOther() {
    Nivis nivis = site.open(paired().generator("idle", Conformance.STRICT));
    assertEquals(1, nivis.segment("idle").nextId());
    assertEquals(1, nivis.segment("ids").nextId());
    empty(witness);
    assertEquals(2, nivis.segment("ids").nextId());
    eventually(
        () ->
            assertEquals(
                2, new Seen(witness.store().read(Seen.GROUP, "segment:idle")).firstOpen()));
    eventually(() -> assertTrue(witness.store().record(Pact.GROUP, Pact.ROLE).has("lost")));
    eventually(() -> assertNotNull(witness.store().read("tallies", Pact.ROLE)));
    empty(site);
    assertEquals(3, nivis.segment("ids").nextId());
    assertEquals(2, site.store().counter(Store.Kind.SEGMENT, "idle").next);
  }

  @Test
  void aLossThatTookLedgersIsLeftOpenForTheProgramThatMendsThem() {
    Segment ids = site.open(paired()).segment("ids");
    assertEquals(1, ids.nextId());
    site.put("ledgers", "INV-{}", "{\"format\":1}");
    eventually(() -> assertTrue(site.store().record("meta", "tally").number("witnessed") > 0));
    empty(witness);
    assertEquals(2, ids.nextId());
    eventually(() -> assertTrue(witness.store().record(Pact.GROUP, Pact.ROLE).has("lost")));
    assertEquals(3, ids.nextId());
    // Had it declared the two level, it would take this for the loss of one end, and go on.
    empty(site);
    eventually(() -> refused(CONFLICT, ids::nextId, "nivis store recover"));
  }

  @Test
  void aLossAtBothEndsMarksTheStore() {
    Segment ids = site.open(paired()).segment("ids");
    ids.nextId();
    empty(witness);
    empty(site);
    refused(CONFLICT, ids::nextId);
    eventually(() -> refused(CONFLICT, ids::nextId, "nivis store recover"));
  }

  @Test
  void anOutageOfTheWitnessGrantsNothingAndUsesUpNoValue() {
    Segment ids = site.open(paired().timeout(Duration.ofMillis(400))).segment("ids");
    eventually(() -> assertTrue(ids.nextId() > 0));
    long next = site.store().counter(Store.Kind.SEGMENT, "ids").next;
    witness.isDown = true;
    refused(UNAVAILABLE, ids::nextId, "the database is down");
    assertEquals(next, site.store().counter(Store.Kind.SEGMENT, "ids").next);
  }

  @Test
  void aGrantThatStalledBetweenTheTwoIsDropped() {
    ManualClock clock = new ManualClock(ManualClock.START);
    AtomicBoolean stalls = new AtomicBoolean();
    DataSource slow =
        new DelegatingDataSource(witness.dataSource) {
          @Override
          public Connection getConnection() throws SQLException {
            if (stalls.get()
                && site.store().counter(Store.Kind.SEGMENT, "ids").next == 3
                && stalls.getAndSet(false)) {
              clock.advance(31_000);
            }
            return super.getConnection();
          }
        };
    Segment ids =
        site.open(paired().witness(slow).keepConnection(false).clock(clock, clock::nanoTime))
            .segment("ids");
    assertEquals(1, ids.nextId());
    site.store();
    stalls.set(true);
    assertEquals(3, ids.nextId());
  }

  @Test
  void anEmptiedStoreGetsBackItsMarksAndItsLatestOrderingDespiteAStrayIdentity() {
    Nivis first = site.open(paired());
    assertEquals(1, first.segment("ids").nextId());
    first.close();
    site.put(
        "meta",
        "standing",
        site.store()
            .record("meta", "standing")
            .put(
                "recoveries",
                Json.parse("[{\"at\":1,\"windows_before\":1,\"margin\":500,\"serial_margin\":5}]"))
            .toString());
    site.open(paired()).close();
    empty(site);
    site.put(
        "meta", "identity", "{\"format\":1,\"token\":\"00\",\"store\":\"x\",\"unclaimed\":true}");
    site.put("orderings", "segment:ids", "{\"format\":1,\"ordering\":\"trend\"}");
    witness.put(
        "orderings", "segment:ids", "{\"format\":1,\"ordering\":\"strict\",\"revision\":1}");
    assertEquals(2, site.open(paired().storeId(first.storeId())).segment("ids").nextId());
  }

  @Test
  void aWitnessThatWasReplacedIsRetiredByTheFirstNodeThatItRefuses() {
    Nivis first = site.open(paired());
    first.close();
    Json elsewhere = new Json().put("token", "00").put("at", "mysql://ids@new:3306/ids");
    site.put(
        "meta",
        "standing",
        site.store()
            .record("meta", "standing")
            .put("witness", elsewhere)
            .put("generation", ManualClock.START)
            .toString());
    refused(CONFLICT, paired()::open, "mysql://ids@new:3306/ids");
    empty(site);
    refused(CONFLICT, paired().storeId(first.storeId())::open, "was given up");
  }

  @Test
  void wrongPairsAreRefused() {
    site.open(paired()).segment("ids").nextId();
    refused(CONFLICT, site::open, "has a witness", "witness()");
    refused(CONFLICT, witness::open, "is the witness of another store");
    try (Site other = Site.h2()) {
      refused(
          CONFLICT, site.builder().witness(other.dataSource)::open, "nivis store sync --replace");
      refused(CONFLICT, other.builder().witness(other.dataSource)::open, "cannot be a witness");
      other.open();
      refused(CONFLICT, other.builder().witness(witness.dataSource)::open, "is another store");
    }
  }

  @Test
  void holesStayOpenForLateRangesUpToABound() {
    Seen seen = new Seen(null);
    for (long start = 10; start <= 640; start += 10) {
      seen = seen.with(start, start + 5);
    }
    assertEquals(0, seen.firstOpen());
    assertNull(seen.with(14, 20));
    assertEquals(25, seen.with(15, 20).with(0, 10).firstOpen());
    Seen crowded = seen.with(1000, 1001);
    assertNull(crowded.with(0, 10));
    assertEquals(15, crowded.firstOpen());
    assertEquals(1001, crowded.top());
  }
}
