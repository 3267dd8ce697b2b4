package dev.nivis;

import static dev.nivis.Checks.refused;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The examples in tests/protocol, which every implementation must reproduce. */
class ProtocolTest {
  private static Stream<DynamicTest> each(String file, String list, BiConsumer<Json, Site> check)
      throws IOException {
    byte[] bytes = Files.readAllBytes(Paths.get("../../../tests/protocol", file + ".json"));
    List<Json> examples = ((Json) Json.parse(new String(bytes, UTF_8))).objects(list);
    assertFalse(examples.isEmpty());
    return examples.stream()
        .map(
            example ->
                DynamicTest.dynamicTest(
                    example.toString(),
                    () -> {
                      try (Site site = Site.h2()) {
                        check.accept(example, site);
                      } catch (NivisException | AssertionError failure) {
                        throw new AssertionError(example + ": " + failure.getMessage(), failure);
                      }
                    }));
  }

  private static long number(Json example, String key) {
    return new BigInteger(example.fields.get(key).toString()).longValue();
  }

  private static Instant instant(Json example, String key) {
    return Instant.ofEpochMilli(example.number(key));
  }

  /** Settings of a kind, from those of the keys that the example sets. */
  private static Settings settings(String kind, Json example, String... keys) {
    Json table = example.copy();
    table.fields.keySet().retainAll(Arrays.asList(keys));
    return settings(table.put("kind", kind));
  }

  private static Settings settings(Json table) {
    Map<String, Object> values = new HashMap<>(table.fields);
    values.values().removeIf(Objects::isNull);
    return new Settings(values);
  }

  /** A node in the example's region, whose clock stands at the example's time. */
  private static Nivis.Builder builder(Site site, Json example) {
    long now =
        example.has("records") ? ManualClock.START : example.number("unix_ms", ManualClock.START);
    Nivis.Builder builder =
        site.builder(new ManualClock(now))
            .timeout(Duration.ofMillis(example.has("error") ? 300 : 5000));
    Region region = Region.of(example);
    return region == Region.NONE ? builder : builder.region((int) region.index, (int) region.count);
  }

  /** Starts a generator of any kind, and issues from it. */
  private static List<?> issue(Site site, Json example, String name, Settings settings, int count) {
    Nivis nivis = site.open(builder(site, example).generator(name, settings));
    String key = (String) example.fields.get("key");
    Function<long[], List<?>> boxed =
        ids -> Arrays.stream(ids).boxed().collect(Collectors.toList());
    try {
      switch ((String) settings.values.get("kind")) {
        case "snowflake":
          return boxed.apply(nivis.snowflake(name).nextIds(count));
        case "gene":
          return boxed.apply(
              nivis.gene(name).nextIds(key == null ? 0 : number(example, "key"), count));
        case "segment":
          return boxed.apply(nivis.segment(name).nextIds(count));
        case "order":
          Order order = nivis.order(name);
          return key == null ? order.nextIds(count) : order.nextIds(number(example, "key"), count);
        default:
          Serial serial = nivis.serial(name);
          return count == 0 ? Collections.emptyList() : serial.nextIds(key, count);
      }
    } finally {
      nivis.close();
    }
  }

  private static void start(Site site, String name, Settings settings) {
    issue(site, new Json(), name, settings, 0);
  }

  /** The ID that a real generator issues at the example's time, with its worker id and sequence. */
  private static Object issueAt(Site site, Json example, Settings settings) {
    long worker = example.number("worker");
    Settings fixed =
        settings.set("worker_range", Arrays.asList(worker, worker)).set("sequence_start", "zero");
    int sequence = (int) example.number("sequence");
    return issue(site, example, "ids", fixed, sequence + 1).get(sequence);
  }

  private static Serial serial(Site site, Json example) {
    Settings settings = settings(example.object("settings"));
    return site.open(builder(site, example).generator("ids", settings)).serial("ids");
  }

  /** The next number of the example's serial, for its key and date. */
  private static String dated(Site site, Json example) {
    LocalDate date = example.has("date") ? LocalDate.parse(example.text("date")) : null;
    return serial(site, example).nextId((String) example.fields.get("key"), date);
  }

  private static void assertAccepted(Json example, NivisException.Code otherwise, Runnable call) {
    if (example.flag("is_accepted")) {
      call.run();
    } else {
      assertEquals(otherwise, assertThrows(NivisException.class, call::run).code());
    }
  }

  @TestFactory
  Stream<DynamicTest> aPeriodNamesItsCounter() throws IOException {
    return each(
        "periods",
        "numbers",
        (example, site) -> {
          assertEquals(example.text("text"), dated(site, example));
          assertEquals(
              Collections.singleton(example.text("counter")),
              site.store().counters(Store.Kind.SERIAL).keySet());
          assertEquals(
              example.has("time") ? instant(example, "time") : null,
              serial(site, example).decode(example.text("text")).time());
        });
  }

  @TestFactory
  Stream<DynamicTest> aCalendarIsRecordedOnlyWhereItChangesSomething() throws IOException {
    return each(
        "periods",
        "recorded",
        (example, site) -> {
          serial(site, example);
          assertEquals(example.text("definition"), site.store().read(Definitions.GROUP, "ids"));
          assertEquals(
              example.number("format"),
              site.sql.queryForObject("SELECT MAX(version) FROM nivis_format", Long.class));
        });
  }

  @TestFactory
  Stream<DynamicTest> unsafeCalendarsAreRefused() throws IOException {
    return each(
        "periods",
        "refused",
        (example, site) -> assertAccepted(example, CONFIG, () -> site.open(settings(example))));
  }

  @TestFactory
  Stream<DynamicTest> noTwoSerialsCountOneTextApart() throws IOException {
    return each(
        "periods",
        "neighbours",
        (example, site) -> {
          start(site, "first", settings(example.object("first")));
          assertAccepted(
              example, CONFLICT, () -> start(site, "second", settings(example.object("second"))));
          assertEquals(
              example.flag("is_accepted"), site.store().read(Definitions.GROUP, "second") != null);
        });
  }

  @TestFactory
  Stream<DynamicTest> aCutoffClosesExactlyThePeriodsThatEndedBeforeIt() throws IOException {
    return each(
        "periods",
        "cutoffs",
        (example, site) -> {
          site.put(Standing.META, Standing.KEY, example.text("standing"));
          assertAccepted(example, NivisException.Code.INVALID_INPUT, () -> dated(site, example));
          assertEquals(
              example.flag("is_accepted"), !site.store().counters(Store.Kind.SERIAL).isEmpty());
        });
  }

  @TestFactory
  Stream<DynamicTest> aDateKeepsToItsLimits() throws IOException {
    return each(
        "periods",
        "dates",
        (example, site) ->
            assertAccepted(example, NivisException.Code.INVALID_INPUT, () -> dated(site, example)));
  }

  @TestFactory
  Stream<DynamicTest> aPeriodThatALostCounterMayHaveHadGetsTheMargin() throws IOException {
    return each(
        "periods",
        "margins",
        (example, site) -> {
          site.put(Standing.META, Standing.KEY, example.text("standing"));
          long sequence = serial(site, example).decode(dated(site, example)).sequence();
          assertEquals(example.number("sequence"), sequence);
        });
  }

  @TestFactory
  Stream<DynamicTest> settingsAreRecordedAsTheirDefinition() throws IOException {
    return each(
        "definitions",
        "recorded",
        (example, site) -> {
          start(site, "ids", settings(example.object("settings")));
          assertEquals(example.text("definition"), site.store().read("definitions", "ids"));
          // A node that configures nothing follows the record.
          start(
              site,
              "ids",
              new Settings(Definition.of(site.store().record("definitions", "ids")).parts));
        });
  }

  @TestFactory
  Stream<DynamicTest> textFormsAreRefusedByName() throws IOException {
    return each(
        "definitions",
        "text_forms",
        (example, site) -> {
          String first = example.object("settings").has("prefix") ? "check_digit" : "encoding";
          refused(CONFIG, () -> site.open(settings(example.object("settings"))), first);
          site.put("definitions", "ids", example.text("definition"));
          refused(CONFIG, () -> site.open().segment("ids"), first, "cannot honour");
        });
  }

  @TestFactory
  Stream<DynamicTest> aGeneratorStartsOnlyIfItAgreesWithTheStore() throws IOException {
    return each(
        "definitions",
        "compared",
        (example, site) -> {
          site.put("definitions", "ids", example.text("definition"));
          if (example.flag("agrees")) {
            start(site, "ids", settings(example.object("settings")));
          } else {
            refused(CONFLICT, () -> start(site, "ids", settings(example.object("settings"))));
          }
          assertEquals(example.text("definition"), site.store().read("definitions", "ids"));
        });
  }

  @TestFactory
  Stream<DynamicTest> aSpaceAdmitsOnlyThoseThatCanShareIt() throws IOException {
    return each(
        "definitions",
        "spaces",
        (example, site) -> {
          start(site, "old", settings(example.object("founder")));
          Settings joiner = settings(example.object("joiner")).set("space", "old");
          if (example.has("definition")) {
            start(site, "new", joiner);
          } else {
            refused(CONFLICT, () -> start(site, "new", joiner));
          }
          assertEquals(example.fields.get("definition"), site.store().read("definitions", "new"));
        });
  }

  @TestFactory
  Stream<DynamicTest> presetsHaveTheirFigures() throws IOException {
    return each(
        "layouts",
        "presets",
        (example, site) -> {
          Layout layout = Layout.parse(example.text("name"));
          assertEquals(example.text("fields"), layout.toString());
          assertEquals(instant(example, "epoch"), layout.epoch());
          assertEquals(example.number("tick_ms"), layout.tick().toMillis());
          assertEquals(instant(example, "end"), layout.end());
          Settings settings =
              Settings.kind(layout.geneMask == 0 ? "snowflake" : "gene")
                  .set("layout", example.text("name"));
          if (example.flag("issues")) {
            assertEquals(layout, new Recipe("ids", settings).layout);
          } else {
            refused(CONFIG, () -> site.open(settings), "decoding only");
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> idsAreMadeOfTheirParts() throws IOException {
    return each(
        "layouts",
        "ids",
        (example, site) -> {
          Layout layout = Layout.parse(example.text("layout"));
          Decoded parts = layout.decode(number(example, "id"));
          assertEquals(instant(example, "unix_ms"), parts.time());
          assertEquals(example.number("worker"), parts.worker());
          assertEquals(example.number("sequence"), parts.sequence());
          assertEquals(example.number("gene"), parts.fields().getOrDefault("gene", 0L));
          long composed =
              layout.timeBits(example.number("unix_ms"))
                  | Layout.spread(parts.worker(), layout.workerMask)
                  | Layout.spread(parts.sequence(), layout.sequenceMask)
                  | Layout.spread(example.number("gene"), layout.geneMask);
          assertEquals(number(example, "id"), composed);
        });
  }

  @TestFactory
  Stream<DynamicTest> aTimeRangeHasItsBounds() throws IOException {
    return each(
        "layouts",
        "bounds",
        (example, site) ->
            assertEquals(
                new IdRange(number(example, "low"), number(example, "high")),
                Layout.parse(example.text("layout"))
                    .bounds(instant(example, "from"), instant(example, "to"))));
  }

  @TestFactory
  Stream<DynamicTest> aKeyGivesItsGene() throws IOException {
    return each(
        "genes",
        "genes",
        (example, site) -> {
          assertEquals(
              number(example, "id"),
              issueAt(site, example, settings("gene", example, "layout", "shards")));
          Gene gene = site.open(builder(site, example)).gene("ids");
          Map<String, Long> fields = gene.decode(number(example, "id")).fields();
          assertEquals(example.number("gene"), fields.get("gene"));
          if (example.has("shards")) {
            assertEquals(
                Long.remainderUnsigned(number(example, "key"), example.number("shards")),
                fields.get("shard"));
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> orderNumbersPrintAndReadBack() throws IOException {
    return each(
        "patterns",
        "orders",
        (example, site) -> {
          assertEquals(
              example.text("text"),
              issueAt(site, example, settings("order", example, "pattern", "timezone")));
          Decoded parts =
              site.open(builder(site, example)).order("ids").decode(example.text("text"));
          assertEquals(instant(example, "unix_ms"), parts.time());
          assertEquals(example.number("worker"), parts.worker());
        });
  }

  @TestFactory
  Stream<DynamicTest> serialsCountOnTheCounterOfTheirStem() throws IOException {
    return each(
        "patterns",
        "serials",
        (example, site) -> {
          long next = number(example, "sequence");
          site.store().create(Store.Kind.SERIAL, example.text("counter"), next, 1);
          Settings settings = settings("serial", example, "pattern", "timezone", "separate");
          assertEquals(example.text("text"), issue(site, example, "invoices", settings, 1).get(0));
          assertEquals(1, site.store().counters(Store.Kind.SERIAL).size());
          assertEquals(
              next + 1, site.store().counter(Store.Kind.SERIAL, example.text("counter")).next);
        });
  }

  @TestFactory
  Stream<DynamicTest> unsafePatternsAreRefused() throws IOException {
    return each(
        "patterns",
        "refused",
        (example, site) -> refused(CONFIG, () -> site.open(settings(example)), "pattern: "));
  }

  @TestFactory
  Stream<DynamicTest> aStrideIssuesItsOwnValuesFromAPlainCounter() throws IOException {
    return each(
        "shares",
        "strides",
        (example, site) -> {
          Settings settings =
              settings("segment", example, "increment", "offset")
                  .set("ordering", "strict")
                  .set("start", example.number("next"));
          if (example.has("values")) {
            assertEquals(
                example.list("values").toString(),
                issue(site, example, "ids", settings, 3).toString());
            assertEquals(
                example.number("after"), site.store().counter(Store.Kind.SEGMENT, "ids").next);
          } else {
            assertThrows(NivisException.class, () -> issue(site, example, "ids", settings, 3));
            assertNull(site.store().counter(Store.Kind.SEGMENT, "ids"));
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> aRegionHasExactlyItsShareOfTheWorkerIds() throws IOException {
    return each(
        "shares",
        "workers",
        (example, site) -> {
          WindowRules rules = new Recipe("ids", settings(example.object("settings"))).window;
          assertEquals(example.number("workers"), rules.workers);
          if (example.has("share")) {
            rules.narrowTo(Region.of(example));
            assertEquals(
                example.list("share").toString(), Arrays.asList(rules.low, rules.high).toString());
          } else {
            refused(CONFIG, () -> rules.narrowTo(Region.of(example)));
          }
        });
  }

  @TestFactory
  Stream<DynamicTest> aGeneratorWritesTheseRecordsAndNoOthers() throws IOException {
    return each(
        "records",
        "written",
        (example, site) -> {
          issue(site, example, "ids", settings(example.object("settings")), 1);
          String query = "SELECT * FROM nivis_records WHERE grp <> 'pulses' ORDER BY grp, name";
          Iterator<Json> wanted = example.objects("records").iterator();
          for (Map<String, Object> row : site.sql.queryForList(query)) {
            assertTrue(wanted.hasNext(), row.toString());
            Json record = wanted.next();
            assertEquals(
                record.text("group") + "/" + record.text("key"),
                row.get("grp") + "/" + row.get("name"));
            String shape =
                record
                    .text("text")
                    .replace("\"*\"", "\"\\E[^\"]+\\Q\"")
                    .replace("*", "\\E[0-9]+\\Q");
            String body = row.get("body").toString();

            assertTrue(body.matches("\\Q" + shape + "\\E"), row.toString());
          }
          assertFalse(wanted.hasNext());
          assertEquals(
              example.number("format"),
              site.sql.queryForObject("SELECT version FROM nivis_format", Long.class));
        });
  }

  @TestFactory
  Stream<DynamicTest> aGeneratorObeysTheRecordsThatItFinds() throws IOException {
    return each(
        "records",
        "read",
        (example, site) -> {
          example
              .objects("records")
              .forEach(r -> site.put(r.text("group"), r.text("key"), r.text("text")));
          if (example.has("counter")) {
            site.store().create(Store.Kind.SEGMENT, "ids", example.number("counter"), 1000);
          }
          Supplier<Object> first =
              () -> issue(site, example, "ids", settings(example.object("settings")), 1).get(0);
          if (example.has("error")) {
            assertEquals(
                example.text("error"),
                assertThrows(NivisException.class, first::get).code().toString());
          } else if (example.has("value")) {
            assertEquals(example.number("value"), first.get());
          } else {
            Decoded parts = Layout.parse("twitter").decode((Long) first.get());
            assertEquals(example.number("worker"), parts.worker());
            assertEquals(instant(example, "unix_ms"), parts.time());
          }
        });
  }
}
