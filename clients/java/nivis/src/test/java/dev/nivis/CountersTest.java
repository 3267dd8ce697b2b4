package dev.nivis;

import static dev.nivis.Checks.assertDistinct;
import static dev.nivis.Checks.assertRising;
import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.Checks.together;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NO_WORKER;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Segments and serials under load, outages, restarts and midnight. */
class CountersTest {
  private static final Settings SEGMENT = Settings.kind("segment");

  private final Site site = Site.h2();
  private final ManualClock clock = new ManualClock(ManualClock.START);

  @AfterEach
  void close() {
    site.close();
  }

  private long next(String tag) {
    return site.store().counter(Store.Kind.SEGMENT, tag).next;
  }

  /** A counter whose every grant the test makes by hand. */
  private final class ByHand implements Source, Counter {
    final List<Long> asked = new ArrayList<>();
    final List<LongSupplier> chores = new ArrayList<>();
    final RangeDriver driver;
    Runnable duringTheWrite = () -> {};
    long next;

    ByHand(Settings settings) {
      Recipe recipe = new Recipe("ids", settings);
      recipe.range.stride = Stride.PLAIN;
      Scheduler scheduler =
          step -> {
            chores.add(step);
            return ms -> {};
          };
      driver =
          new RangeDriver(
              recipe,
              "ids",
              this,
              new Host(
                  new Clocks(clock::millis, clock::nanoTime), 0, scheduler, scheduler, () -> 0));
    }

    void work() {
      chores.forEach(chore -> assertTrue(chore.getAsLong() <= 0));
    }

    @Override
    public Recipe define(String name, String kind) {
      throw new UnsupportedOperationException();
    }

    @Override
    public String kind(String name) {
      throw new UnsupportedOperationException();
    }

    @Override
    public long[] strangers(Recipe recipe, long[] ids) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Lease lease(Recipe recipe) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Counter counter(Recipe recipe, String name, Holder holder) {
      return this;
    }

    @Override
    public long prepare() {
      return Long.MAX_VALUE - next;
    }

    @Override
    public long step() {
      return 1000;
    }

    @Override
    public Range take(long count) {
      asked.add(count);
      duringTheWrite.run();
      next += count;
      return new Range(next - count, next);
    }
  }

  @Test
  void aThousandCallersOnAColdTagShareOneRefill() {
    ByHand counter = new ByHand(SEGMENT.set("ordering", "trend").set("step", 10));
    List<RangeDriver.Waiter> callers =
        Stream.generate(() -> counter.driver.ask(1, false))
            .limit(1000)
            .collect(Collectors.toList());
    counter.work();
    assertEquals(Collections.singletonList(1000L), counter.asked);
    assertRising(callers.stream().mapToLong(caller -> caller.getNow(null).get(0).start).toArray());
  }

  @Test
  void aStrictCallerIsNotServedByAWriteThatBeganBeforeIt() {
    ByHand counter = new ByHand(SEGMENT.set("ordering", "strict"));
    RangeDriver.Waiter early = counter.driver.ask(1, false);
    AtomicReference<RangeDriver.Waiter> late = new AtomicReference<>();
    counter.duringTheWrite = () -> late.compareAndSet(null, counter.driver.ask(1, false));
    counter.work();
    assertTrue(early.isDone() && !late.get().isDone());
  }

  @Test
  void aRangeThatWasOnItsWayWhenTheStoreLostWritesIsNotUsed() {
    ByHand counter = new ByHand(SEGMENT.set("ordering", "trend"));
    RangeDriver.Waiter caller = counter.driver.ask(1, false);
    counter.duringTheWrite = counter.driver::drop;
    counter.work();
    counter.duringTheWrite = () -> {};
    counter.work();
    assertEquals(1000, caller.getNow(null).get(0).start);
  }

  @Test
  void aSteadyLoadSoonHoldsEnoughForAnOutageAndABurstDoesNot() {
    ByHand steady = new ByHand(SEGMENT.set("ordering", "trend"));
    ByHand burst = new ByHand(SEGMENT.set("ordering", "trend"));
    for (int tenths = 0; tenths < 80; tenths++) {
      Future<?> regular = steady.driver.ask(10, false);
      Future<?> sudden = burst.driver.ask(tenths == 0 ? 800 : 1, false);
      steady.work();
      burst.work();
      assertTrue(regular.isDone() && sudden.isDone());
      clock.advance(100);
    }
    assertTrue(steady.driver.status().left() >= 12 * 60 * 100, steady.asked.toString());
    assertTrue(burst.driver.status().left() < 15_000, burst.asked.toString());
  }

  @Test
  void threadsShareATagAndEachSeesRisingIds() {
    Segment ids = site.open(SEGMENT.set("step", 10)).segment("ids");
    List<long[]> issued =
        together(
            16,
            thread ->
                IntStream.range(0, 20_000)
                    .mapToObj(
                        call ->
                            call % 50 == 0
                                ? ids.nextIds(7)
                                : new long[] {call % 77 == 0 ? ids.block(3).last() : ids.nextId()})
                    .flatMapToLong(Arrays::stream)
                    .toArray());
    issued.forEach(Checks::assertRising);
    assertDistinct(issued);
  }

  @Test
  void anOutageIsRiddenOutFromMemoryAndRefillsResume() {
    Settings fixed = SEGMENT.set("step", 100).set("max_step", 100);
    Segment ids =
        site.open(site.builder().generator("ids", fixed).timeout(Duration.ofMillis(300)))
            .segment("ids");
    eventually(() -> assertTrue(ids.nextIds(20)[0] > 0));
    eventually(() -> assertEquals(180, ids.status().left()));
    site.isDown = true;
    assertEquals(200, ids.nextIds(180)[179]);
    refused(UNAVAILABLE, ids::nextId, "the database is down");
    Thread.currentThread().interrupt();
    refused(UNAVAILABLE, ids::nextId, "interrupted");
    assertTrue(Thread.interrupted());
    assertFalse(ids.status().isReady());
    site.isDown = false;
    eventually(() -> assertTrue(ids.status().left() > 0 && !ids.status().problem().isPresent()));
    assertEquals(700, ids.nextIds(500)[499]);
  }

  @Test
  void aRestartLeavesAGapOfOneStepAndAnUnusedTagBurnsNothing() {
    for (int start = 0; start < 5; start++) {
      try (Nivis nivis = site.open(SEGMENT.set("step", 2000))) {
        assertEquals(start * 2000 + 27, nivis.segment("ids").nextIds(27)[26]);
      }
    }
    site.open().segment("ids");
    assertEquals(10_001, next("ids"));
  }

  @Test
  void anEmptiedStoreIsNoticedAndNeverTakenForANewDay() {
    Nivis nivis = site.open(site.builder(clock));
    assertEquals(5000, nivis.serial("serial").nextIds(5000).size());
    site.sql.execute("DELETE FROM nivis_serials; DELETE FROM nivis_records");
    refused(
        CONFLICT,
        () -> site.open(site.builder().storeId(nivis.storeId())),
        "no id",
        "nivis store recover");
    refused(CONFLICT, nivis.serial("serial")::nextId, "lost writes");
    assertEquals(5001, site.sql.queryForObject("SELECT next_value FROM nivis_serials", Long.class));
    refused(NO_WORKER, () -> site.open(site.builder(clock)).snowflake("snowflake"), "lost writes");
  }

  @Test
  void thePulseNoticesARestoreAndWhatIsHeldIsDropped() {
    Segment ids = site.open(SEGMENT).segment("ids");
    Runnable restore = site.backup();
    ids.nextId();
    eventually(() -> assertEquals(1, site.store().list("pulses").size()));
    restore.run();
    eventually(() -> assertFalse(ids.status().isReady()));
    refused(CONFLICT, ids::nextId, "lost writes");
    assertEquals(1001, next("ids"));
  }

  @Test
  void aRenamedSegmentContinuesItsTag() {
    assertEquals(1, site.open(SEGMENT).segment("ids").nextId());
    Nivis.Builder renamed =
        site.builder()
            .generator("new", SEGMENT.set("space", "ids"))
            .generator("slip", SEGMENT.set("space", "idz"));
    Nivis nivis = site.open(renamed);
    assertEquals(1001, nivis.segment("new").nextId());
    assertEquals(1002, nivis.segment("ids").nextId());
    refused(CONFLICT, () -> nivis.segment("slip"), "\"idz\"");
    assertEquals(2001, site.open().segment("new").nextId());
  }

  @Test
  void everyNameThatReachesATagStartsItAtTheSameValue() {
    Settings high = SEGMENT.set("start", 5_000_000);
    refused(
        CONFIG,
        site.builder()
                .generator("orders", high)
                .generator("refunds", SEGMENT.set("space", "orders"))
            ::open,
        "same start");
    assertEquals(5_000_000, site.open(high.set("space", "segment")).segment("segment").nextId());
  }

  @Test
  void regionsShareOutValuesAndWorkerIds() {
    Nivis nivis = site.open(site.builder().region(1, 3));
    assertArrayEquals(new long[] {1, 4, 7}, nivis.segment("segment").nextIds(3));
    assertEquals(10, nivis.segment("segment").nextId());
    assertEquals(13, nivis.segment("segment").nextId());
    refused(INVALID_INPUT, () -> nivis.segment("segment").block(2), "nextIds");
    assertEquals(341, nivis.snowflake("snowflake").status().worker().getAsLong());
    refused(CONFLICT, site::open, "region(1, 3)");
    try (Site used = Site.h2()) {
      used.open();
      refused(CONFLICT, () -> used.open(used.builder().region(0, 2)), "store move");
    }
  }

  @Test
  void nodesCrossMidnightOnTheirOwnClocksWithoutARace() {
    Settings daily =
        Settings.kind("serial")
            .set("pattern", "{yyyy}{MM}{dd}-{seq:4}")
            .set("timezone", ZoneId.of("Asia/Shanghai"))
            .set("ordering", "trend");
    long midnight = Instant.parse("2026-12-26T16:00:00Z").toEpochMilli();
    ManualClock slow = new ManualClock(midnight - 2000);
    ManualClock fast = new ManualClock(midnight + 2000);
    Serial behind = site.open(daily, slow).serial("ids");
    Serial ahead = site.open(daily, fast).serial("ids");
    assertEquals("20261226-0001", behind.nextId());
    assertEquals("20261227-0001", ahead.nextId());
    slow.advance(4000);
    assertEquals("20261227-0101", behind.nextId());
    slow.step(-4000);
    assertEquals("20261226-0002", behind.nextId());
    assertEquals(Instant.ofEpochMilli(midnight), behind.decode("20261227-0101").time());
  }

  @Test
  void aFullPeriodIsAnErrorAndNeverALongerNumber() {
    Serial numbers =
        site.open(Settings.kind("serial").set("pattern", "N{seq:4}").set("start", 9998))
            .serial("ids");
    refused(EXHAUSTED, () -> numbers.nextIds(5), "period is full", "room for 2 more");
    assertEquals(Arrays.asList("N9998", "N9999"), numbers.nextIds(2));
    refused(EXHAUSTED, numbers::nextId, "period is full");
  }

  @Test
  void keysAreChecked() {
    Settings keyed =
        Settings.kind("serial")
            .set("pattern", "{key}-{seq:2}")
            .set("keys", Arrays.asList("UK", "DE"))
            .set("default_key", "UK");
    Serial numbers = site.open(keyed).serial("ids");
    assertEquals("UK-01", numbers.nextId());
    refused(INVALID_INPUT, () -> numbers.nextId("FR"), "DE, UK");
    refused(INVALID_INPUT, () -> numbers.nextId("U\nK"), "\"U\\nK\"");
    refused(INVALID_INPUT, () -> site.open().serial("serial").nextId("UK"), "no {key}");
    refused(INVALID_INPUT, () -> numbers.nextIds(-1), "-1");
  }

  @Test
  void serialsThatShareACounterMustShareItsStride() {
    Settings odd =
        Settings.kind("serial").set("pattern", "A{seq:4}").set("increment", 2).set("offset", 1);
    Settings plain = Settings.kind("serial").set("pattern", "{key}{seq:6}");
    Nivis nivis =
        site.open(
            site.builder()
                .generator("odd", odd)
                .generator("plain", plain)
                .generator("apart", plain.set("separate", true)));
    assertEquals(Arrays.asList("A0001", "A0003"), nivis.serial("odd").nextIds(2));
    refused(CONFLICT, () -> nivis.serial("plain"), "increment 2");
    assertEquals("A000001", nivis.serial("apart").nextId("A"));
  }
}
