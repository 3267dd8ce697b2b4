package dev.nivis;

import static dev.nivis.Checks.assertDistinct;
import static dev.nivis.Checks.assertRising;
import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.Checks.together;
import static dev.nivis.NivisException.Code.CLOCK;
import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.NO_WORKER;
import static dev.nivis.NivisException.Code.TIMEOUT;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Time-based generators under moved clocks, outages and rivals. */
class WindowsTest {
  private static final Settings FLAKE = Settings.kind("snowflake");
  private static final Settings BRIEF = FLAKE.set("window", "600ms").set("max_lead", "100ms");

  private final Site site = Site.h2();
  private final ManualClock clock = new ManualClock(ManualClock.START);

  @AfterEach
  void close() {
    site.close();
  }

  private static long timeOf(Snowflake ids, long id) {
    return ids.decode(id).time().toEpochMilli();
  }

  private static long[] take(Snowflake ids, int count) {
    return LongStream.generate(ids::nextId).limit(count).toArray();
  }

  /** Starts a node on a link of its own, issues, and cuts that link for good, as a crash would. */
  private long[] crashAfter(int count, Settings settings, ManualClock own) {
    Site link = new Site(site.url, "sa", "");
    Nivis nivis =
        link.builder(own).generator("ids", settings).timeout(Duration.ofMillis(30)).open();
    long[] ids = take(nivis.snowflake("ids"), count);
    link.isDown = true;
    nivis.close();
    link.close();
    return ids;
  }

  @Test
  void anHourWithoutTheDatabaseFailsNoCall() {
    Snowflake ids = site.open(FLAKE, clock).snowflake("ids");
    site.isDown = true;
    clock.advance(40_000);
    ids.nextId();
    eventually(() -> assertTrue(ids.status().problem().isPresent()));
    long[] issued = new long[3600 * 1000];
    for (int at = 0; at < issued.length; at++) {
      clock.advance(1);
      issued[at] = ids.nextId();
    }
    assertRising(issued);
    assertTrue(timeOf(ids, issued[issued.length - 1]) < site.worker("ids", 0).horizon);
    assertTrue(
        ids.status().isReady() && ids.status().lag().toMinutes() == 59, ids.status().toString());

    clock.advance(60_000);
    refused(UNAVAILABLE, ids::nextId, "max_lag", "the database is down");
    site.isDown = false;
    eventually(() -> assertEquals(clock.wall, timeOf(ids, ids.nextId())));
  }

  @Test
  void workerIdsOfCrashedProcessesComeBack() {
    Settings few = BRIEF.set("layout", "time:41,worker:3,sequence:12");
    List<long[]> issued = new ArrayList<>();
    for (int start = 0; start < 20; start++) {
      issued.add(crashAfter(100, few, clock));
      clock.advance(100);
    }
    assertDistinct(issued);
    assertEquals(6, site.store().list("workers/ids").size());
  }

  @Test
  void aProcessTooManyWaitsAWindowAndThenNamesTheHolders() {
    Settings two = BRIEF.set("worker_range", "4,5");
    Nivis first = site.open(two);
    first.snowflake("ids");
    site.open(two).snowflake("ids");
    Nivis third = site.open(two);
    refused(NO_WORKER, () -> third.snowflake("ids"), "4 is held by", "5 is held by", "pid");
    first.close();
    assertEquals(4, third.snowflake("ids").status().worker().getAsLong());
  }

  @Test
  void aPinnedIdIsRefusedWhileItsHolderRunsAndTakenOverAfterACrash() {
    Settings pinned = BRIEF.set("datacenter", 3).set("worker", 7);
    Nivis holder = site.open(pinned);
    assertEquals(103, holder.snowflake("ids").status().worker().getAsLong());
    refused(NO_WORKER, () -> site.open(pinned).snowflake("ids"), "103 is held by");
    holder.close();
    long last = crashAfter(1, pinned, new ManualClock(System.currentTimeMillis() + 2000))[0];
    assertTrue(site.open(pinned).snowflake("ids").nextId() > last);
  }

  @Test
  void aHolderThatWasCutOffStaysInsideItsWindowAndThenGetsAnother() {
    Settings one = BRIEF.set("worker_range", "0,0");
    try (Site link = new Site(site.url, "sa", "")) {
      Snowflake cutOff = link.open(one, clock).snowflake("ids");
      link.isDown = true;
      clock.advance(10_000);
      eventually(() -> assertTrue(cutOff.status().problem().isPresent()));
      Nivis rival = site.open(one, clock);
      List<long[]> issued =
          new ArrayList<>(Arrays.asList(take(rival.snowflake("ids"), 5000), take(cutOff, 5000)));
      link.isDown = false;
      eventually(() -> assertFalse(cutOff.status().worker().isPresent()));
      rival.close();
      eventually(() -> issued.add(take(cutOff, 5000)));
      assertDistinct(issued);
    }
  }

  @Test
  void aRecordThatVanishesIsWrittenBack() {
    Snowflake ids = site.open(BRIEF).snowflake("ids");
    long id = ids.nextId();
    site.sql.execute("DELETE FROM nivis_records WHERE grp = 'workers/ids'");
    eventually(() -> assertTrue(site.worker("ids", 0).horizon > timeOf(ids, id)));
  }

  @Test
  void reopeningWithinOneMillisecondRepeatsNothing() {
    long[] ids = new long[50];
    for (int at = 0; at < ids.length; at++) {
      try (Nivis nivis = site.open(FLAKE.set("worker", 7), clock)) {
        assertSame(nivis.snowflake("ids"), nivis.snowflake("ids"));
        ids[at] = nivis.snowflake("ids").nextId();
      }
    }
    assertRising(ids);
  }

  @Test
  void aRestartOnAnEarlierClockStartsAboveTheCrashedProcess() {
    Settings one = BRIEF.set("worker_range", "0,0");
    long[] before = crashAfter(10_000, one, clock);
    clock.step(-1000);
    Nivis next = site.open(one, clock);
    List<Long> after =
        together(
            2,
            side -> {
              if (side == 0) {
                return next.snowflake("ids").nextId();
              }
              LockSupport.parkNanos(100_000_000);
              clock.step(1600);
              return 0L;
            });
    assertTrue(after.get(0) > before[9999]);
  }

  @Test
  void nothingStartsWithoutTheStore() {
    Nivis open = site.open(site.builder().timeout(Duration.ofMillis(100)));
    site.isDown = true;
    refused(UNAVAILABLE, () -> open.snowflake("snowflake"), "the database is down");
    refused(
        UNAVAILABLE, site.builder().timeout(Duration.ofMillis(100))::open, "the database is down");
    site.isDown = false;
    assertTrue(open.snowflake("snowflake").nextId() > 0);
  }

  @Test
  void idsRiseAtFullRateWhileTheClockStepsBack() {
    Snowflake ids = site.open(FLAKE, clock).snowflake("ids");
    Random random = new Random(1);
    long[] issued = new long[1_020_000];
    for (int at = 0; at < issued.length; at++) {
      clock.wall =
          ManualClock.START
              - (at < 1_000_000 ? 100 * random.nextInt(2) : at < 1_010_000 ? 1500 : 8 * 3_600_000);
      issued[at] = ids.nextId();
    }
    assertRising(issued);
  }

  /** H2 has no clock of its own, so these use a store that has. */
  private WindowDriver driverOn(Store store, List<LongSupplier> chores) {
    Scheduler byHand =
        step -> {
          chores.add(step);
          return ms -> {};
        };
    Host host =
        new Host(
            new Clocks(clock::millis, clock::nanoTime), 0, byHand, byHand, new Random(1)::nextLong);
    Source source =
        new StoreSource(
            new Watch(store, host, Region.NONE), host, Host.holder(), Collections.emptyMap(), true);
    Recipe recipe = source.define("snowflake", "snowflake");
    return new WindowDriver(recipe, source.lease(recipe), host);
  }

  @Test
  void aJumpForwardIsFollowedOnlyOnceTheStoreAgrees() {
    AtomicLong storeTime = new AtomicLong(clock.wall + 61_000);
    Store store = new MemoryStore("memory", storeTime::get);
    List<LongSupplier> chores = new ArrayList<>();
    Snowflake ids = new Snowflake(driverOn(store, chores), Layout.parse("twitter"), null);
    Runnable step = () -> assertTrue(chores.get(0).getAsLong() > 0);
    step.run();
    refused(CLOCK, ids::nextId, "61s away", "max_skew");
    storeTime.set(clock.wall);
    step.run();

    clock.step(TimeUnit.DAYS.toMillis(50));
    assertEquals(ManualClock.START, timeOf(ids, ids.nextId()));
    step.run();
    assertEquals(
        ManualClock.START + 60_000, WorkerRecord.of(store.read("workers/snowflake", "0")).horizon);
    assertEquals(CLOCK, ids.status().problem().get().code());

    storeTime.set(clock.wall);
    step.run();
    assertEquals(clock.wall, timeOf(ids, ids.nextId()));
  }

  @Test
  void theTimeInAnIdFollowsTheWallClockThroughDriftAndIdleHours() {
    Snowflake ids = site.open(FLAKE, clock).snowflake("ids");
    for (int hours = 0; hours < 24; hours += 3) {
      clock.step(-108_000);
      clock.advance(3 * 3_600_000 + 108_000);
      assertEquals(clock.wall, timeOf(ids, ids.nextId()));
    }
  }

  @Test
  void aBurstLeadsTheClockByNoMoreThanMaxLeadAndAnInterruptEndsItsWait() {
    Settings tiny =
        FLAKE
            .set("layout", "time:41,worker:10,sequence:2")
            .set("max_lead", "10ms")
            .set("sequence_start", "zero");
    Nivis nivis =
        site.open(site.builder(clock).generator("ids", tiny).timeout(Duration.ofMillis(100)));
    Snowflake ids = nivis.snowflake("ids");
    long last = ids.nextIds(44)[43];
    assertEquals(clock.wall + 10, timeOf(ids, last));
    refused(TIMEOUT, ids::nextId, "the clock");
    Thread.currentThread().interrupt();
    refused(UNAVAILABLE, ids::nextId, "interrupted");
    assertTrue(Thread.interrupted());
    nivis.close();
    clock.advance(1);
    assertTrue(site.open(tiny, clock).snowflake("ids").nextId() > last);
  }

  @Test
  void theTimeFieldEndsInAnErrorAndNeverWraps() {
    refused(
        EXHAUSTED,
        () -> site.open(FLAKE.set("layout", "baidu"), clock).snowflake("ids"),
        "2024-11-20");
    Settings ending =
        FLAKE.set("layout", "time:10,worker:10,sequence:12").set("epoch", clock.wall - 1023);
    Snowflake ids = site.open(ending, clock).snowflake("ids");
    assertEquals(1023, ids.decode(ids.nextId()).fields().get("time"));
    clock.advance(1);
    refused(EXHAUSTED, ids::nextId, "ran out");
    assertFalse(ids.status().isReady());
  }

  @Test
  void aboveKeepsIdsOverThoseOfAnOlderSystemAndFencesTheBuiltInGene() {
    long old =
        Layout.parse("twitter").bounds(clock.instant(), clock.instant().plusSeconds(86_400)).last();
    Settings fenced = FLAKE.set("above", old).set("worker_range", Arrays.asList(512, 1023));
    Nivis nivis = site.open(site.builder(clock).generator("snowflake", fenced));
    assertTrue(nivis.snowflake("snowflake").nextId() > old);
    assertTrue(nivis.gene("gene").nextId(1) > old);
    assertEquals(512, nivis.gene("gene").status().worker().getAsLong());
    Settings followed = Settings.recorded().set("worker_range", "600,700");
    Gene genes = site.open(site.builder(clock).generator("snowflake", followed)).gene("gene");
    assertEquals(600, genes.status().worker().getAsLong());
  }

  @Test
  void idsThatTheStoreNeverGrantedAreStrangersUnlessTheyAreFencedOff() {
    Layout layout = Layout.parse("twitter");
    long older = layout.timeBits(clock.wall - 5000);
    long otherWorker = older | Layout.spread(700, layout.workerMask);
    Snowflake ids = site.open(FLAKE, clock).snowflake("ids");
    assertArrayEquals(
        new long[] {older, otherWorker},
        ids.strangers(new long[] {older, ids.nextId(), -1, otherWorker}));
    assertArrayEquals(
        new long[] {otherWorker},
        site.open(FLAKE.set("worker_range", "512,1023"), clock)
            .snowflake("ids")
            .strangers(new long[] {older, otherWorker}));
    assertEquals(
        0,
        site.open(FLAKE.set("above", otherWorker), clock)
            .snowflake("ids")
            .strangers(new long[] {older, otherWorker})
            .length);
    site.put("meta", "standing", Json.record().put("floor", clock.wall - 5000).toString());
    assertEquals(0, ids.strangers(new long[] {older, otherWorker}).length);
  }

  @Test
  void generatorsOfEveryKindAreFoundByNameAndCountWhatTheyIssue() {
    Nivis nivis = site.open(site.builder(clock));
    Snowflake ids = (Snowflake) nivis.generator("snowflake");
    Set<String> started = new TreeSet<>();
    nivis.onStart(started::add);
    take(ids, 4);
    ids.nextIds(3);
    ((Gene) nivis.generator("gene")).nextIds(1, 7);
    ((Order) nivis.generator("order")).nextIds(7);
    ((Serial) nivis.generator("serial")).nextIds(7);
    assertRising(
        LongStream.generate(((Segment) nivis.generator("segment"))::nextId).limit(7).toArray());
    assertEquals(new TreeSet<>(Recipe.KINDS), started);
    assertEquals(started, nivis.statuses().keySet());
    nivis.statuses().forEach((name, status) -> assertEquals(7, status.issued(), name));
    clock.advance(1000);
    assertEquals(Duration.ofSeconds(59), ids.status().windowLeft());
    refused(NOT_FOUND, () -> nivis.generator("unknown"));
  }

  @Test
  void threadsShareAGeneratorWhileItsTickerComesAndGoes() {
    Nivis nivis = site.open(FLAKE.set("layout", "time:41,sequence:16,worker:6"));
    Snowflake ids = nivis.snowflake("ids");
    long began = System.currentTimeMillis();
    List<long[]> issued =
        together(
            8,
            thread -> {
              LongStream.Builder own = LongStream.builder();
              for (int round = 0; round < 100; round++) {
                Arrays.stream(take(ids, 2000)).forEach(own);
                Arrays.stream(ids.nextIds(500)).forEach(own);
                LockSupport.parkNanos(5_000_000);
              }
              return own.build().toArray();
            });
    issued.forEach(Checks::assertRising);
    assertDistinct(issued);
    assertTrue(timeOf(ids, issued.get(0)[0]) >= began);
    // Once it is quiet again, a call reads the clock itself, so its time is never behind.
    eventually(
        () -> {
          for (int call = 0; call < 20; call++) {
            LockSupport.parkNanos(1_500_000);
            assertTrue(System.currentTimeMillis() <= timeOf(ids, ids.nextId()));
          }
        });
  }

  @Test
  void aFullSequenceGoesOnInTheNextTick() {
    Nivis nivis = site.open(site.builder(clock));
    assertTrue(
        timeOf(nivis.snowflake("snowflake"), take(nivis.snowflake("snowflake"), 4097)[4096])
            > clock.wall);
    Gene genes = nivis.gene("gene");
    assertTrue(genes.decode(genes.nextIds(5, 33)[32]).time().isAfter(clock.instant()));
    Order orders = nivis.order("order");
    List<String> numbers = orders.nextIds(42, 10_001);
    assertEquals(new ArrayList<>(new TreeSet<>(numbers)), numbers);
    assertTrue(orders.decode(numbers.get(10_000)).time().isAfter(clock.instant()));
    refused(INVALID_INPUT, () -> orders.nextId(10_000), "0 to 9999");
    refused(INVALID_INPUT, () -> orders.nextId(-1), "0 to 9999");
  }

  @Test
  void lowBitsAreEvenAtLowRates() {
    Recipe recipe = new Recipe("ids", FLAKE);
    Issuer issuer = new Issuer(recipe.window, Clocks.SYSTEM, new SplittableRandom(1));
    issuer.accept(new Grant(0, clock.wall, Long.MAX_VALUE), clock.wall);
    long[] ids = new long[1_000_000];
    for (int at = 0; at < ids.length; at++) {
      assertEquals(Issuer.TAKEN, issuer.take(clock.wall + 5L * at, 1, true));
      ids[at] = recipe.layout.timeBits(issuer.tick) | issuer.sequence;
    }
    for (int shards : new int[] {2, 16, 100, 256, 1024}) {
      int[] counts = new int[shards];
      Arrays.stream(ids).forEach(id -> counts[(int) (id % shards)]++);
      assertTrue(
          Arrays.stream(counts)
              .allMatch(count -> Math.abs(count * shards - ids.length) < ids.length / 5));
    }
  }

  @Test
  void genesOfTwoNodesInOneMillisecondDifferAndFollowAnyKey() {
    Settings hundred = Settings.kind("gene").set("shards", 100).set("space", "gene");
    List<long[]> issued = new ArrayList<>();
    for (Nivis nivis : Arrays.asList(site.open(hundred, clock), site.open(hundred, clock))) {
      for (long key : new long[] {5, 133, 1_000_004, Long.MAX_VALUE, -1, Long.MIN_VALUE}) {
        long[] plain = nivis.gene("gene").nextIds(key, 100);
        long[] sharded = nivis.gene("ids").nextIds(key, 100);
        assertTrue(Arrays.stream(plain).allMatch(id -> id % 128 == (key & 127)));
        assertTrue(
            Arrays.stream(sharded).allMatch(id -> id % 100 == Long.remainderUnsigned(key, 100)));
        Collections.addAll(issued, plain, sharded);
      }
      refused(INVALID_INPUT, () -> nivis.gene("gene").shard(1, 100), "divisor of 128");
      assertEquals(3, nivis.gene("ids").shard(nivis.gene("ids").nextId(13), 10));
    }
    assertDistinct(issued);
  }
}
