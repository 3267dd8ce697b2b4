package migration;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import cn.hutool.core.util.IdUtil;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import dev.nivis.Nivis;
import dev.nivis.NivisException;
import dev.nivis.Snowflake;
import java.net.InetAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.LongSupplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.jdbc.core.JdbcTemplate;
import support.MariaDb;

/**
 * The steps of docs/migration.md for a Java service, on MariaDB, with old pods still writing. The
 * keys that the page shows are the files in {@code src/test/resources/migration}.
 */
class MigrationTest {
  enum Library {
    MYBATIS_PLUS,
    HUTOOL
  }

  private static final List<Class<?>> JDBC = List.of(Pod.Jdbc.class);
  private static final List<Class<?>> JDBC_AND_NIVIS = List.of(Pod.Jdbc.class, Pod.Starter.class);
  private static final List<Class<?>> ORM = List.of(Pod.Jdbc.class, Pod.MyBatisPlus.class);
  private static final List<Class<?>> ORM_AND_NIVIS =
      List.of(Pod.Jdbc.class, Pod.MyBatisPlus.class, Pod.Starter.class);

  private static MariaDb server;
  private static int databases;

  private final String database = "service" + ++databases;
  private final List<Pod> pods = new ArrayList<>();
  private String url;
  private JdbcTemplate sql;

  @BeforeAll
  static void startServer(@TempDir Path folder) throws Exception {
    server = new MariaDb(folder);
  }

  @AfterAll
  static void stopServer() {
    server.kill();
  }

  @BeforeEach
  void makeTable() {
    url = server.create(database);
    sql = server.sql(database);
    sql.execute("CREATE TABLE payment (id BIGINT PRIMARY KEY, cents BIGINT NOT NULL)");
  }

  /** A repeated ID would have failed an insert, and so fails the pod's stop. */
  @AfterEach
  void noInsertFailed() throws Exception {
    for (Pod pod : pods) {
      pod.stop();
    }
    List<Long> written = pods.stream().flatMap(pod -> pod.ids.stream()).toList();
    assertThat(written).doesNotHaveDuplicates();
    assertThat(sql.queryForList("SELECT id FROM payment", Long.class)).containsAll(written);
  }

  private Pod start(List<Class<?>> parts, String... settings) {
    Pod pod = new Pod(parts, url, settings);
    pods.add(pod);
    return pod;
  }

  private static long worker(long id) {
    return (id >> 12) & 1023;
  }

  private long largestId() {
    return sql.queryForObject("SELECT MAX(id) FROM payment", Long.class);
  }

  /** A pod as it is today, with the worker id that its library guesses. */
  private Pod unpinned(Library library) throws Exception {
    return library == Library.HUTOOL
        ? start(JDBC).keepWriting(pod -> pod.insert(IdUtil.getSnowflakeNextId()))
        : start(ORM).keepWriting(Pod::insertEntity);
  }

  /** A guess depends on the host, so this stands for a pod whose guess lies in nivis's half. */
  private Pod unpinnedInUpperHalf(Library library) throws Exception {
    return old(library, 20, 7);
  }

  private Pod pinned(Library library, int worker) throws Exception {
    return old(library, 0, worker);
  }

  private Pod old(Library library, int datacenter, int worker) throws Exception {
    return library == Library.HUTOOL
        ? start(JDBC).keepWriting(pod -> pod.insert(hutoolId(datacenter, worker)))
        : start(
                ORM,
                "pinned-mybatis-plus.properties",
                "POD_DATACENTER=" + datacenter,
                "POD_WORKER=" + worker)
            .keepWriting(Pod::insertEntity);
  }

  private static long hutoolId(int datacenter, int worker) {
    long id = IdUtil.getSnowflake(worker, datacenter).nextId();
    return id;
  }

  private static long snowflakeId(Nivis nivis) {
    long id = nivis.snowflake("snowflake").nextId();
    return id;
  }

  private static Nivis nivis(Pod pod) {
    return pod.context.getBean(Nivis.class);
  }

  /** The release with the starter. MyBatis-Plus needs no change of code, and no list of columns. */
  private Pod migrated(Library library, String... settings) throws Exception {
    if (library == Library.MYBATIS_PLUS) {
      return start(ORM_AND_NIVIS, settings).keepWriting(Pod::insertEntity);
    }
    String[] all =
        Stream.concat(Stream.of("columns.properties"), Stream.of(settings)).toArray(String[]::new);
    return start(JDBC_AND_NIVIS, all).keepWriting(pod -> pod.insert(snowflakeId(nivis(pod))));
  }

  private String refusal(Library library, String... settings) {
    Throwable refusal = catchThrowable(() -> migrated(library, settings));
    assertThat(refusal)
        .hasMessageContainingAll(
            "payment.id holds the ID", "which the store never granted", "worker-range=512,1023");
    return refusal.getMessage();
  }

  @ParameterizedTest
  @EnumSource
  void aRollingDeployKeepsOldAndNewPodsApart(Library library) throws Exception {
    // 1. Pinned pods replace the unpinned ones, and none shares a worker id with a guess.
    List<Pod> today = new ArrayList<>(List.of(unpinned(library)));
    long guess = worker(today.get(0).ids.get(0));
    // Today's pods have guessed worker ids in both halves.
    today.add(old(library, guess < 512 ? 20 : 3, 7));
    int index = guess < 2 ? 2 : 0;
    List<Pod> pinned = new ArrayList<>();
    for (Pod old : today) {
      pinned.add(pinned(library, index + pinned.size()));
      old.stop();
    }

    // 2. The last unpinned pod has stopped.
    long largest = largestId();

    // 3. The new release replaces the pinned pods one by one, and keeps their keys for going back.
    String[] release = {
      "rolling.properties",
      "LARGEST_ID=" + largest,
      "pinned-mybatis-plus.properties",
      "POD_DATACENTER=0",
      "POD_WORKER=" + index
    };
    List<Pod> migrated = new ArrayList<>();
    for (Pod old : pinned) {
      migrated.add(migrated(library, release));
      old.carryOn().stop();
    }

    // Going back: a pinned pod returns, and a new one still starts beside it.
    pinned.add(pinned(library, index));
    migrated.add(migrated(library, release));

    assertThat(pinned).flatMap(pod -> pod.ids).allMatch(id -> worker(id) < 4);
    assertThat(migrated).flatMap(pod -> pod.ids).allMatch(id -> worker(id) >= 512 && id > largest);
    assertThat(migrated).map(pod -> worker(pod.ids.get(0))).doesNotHaveDuplicates();
  }

  @ParameterizedTest
  @EnumSource
  void skippingAStepIsRefused(Library library) throws Exception {
    Pod forgotten = unpinnedInUpperHalf(library);
    // Only the dependency was added. A restart does not get past the refusal.
    refusal(library);
    refusal(library);

    // The keys are set, but one pod was never pinned, and writes on.
    long tooEarly = largestId();
    forgotten.carryOn();
    assertThat(refusal(library, "rolling.properties", "LARGEST_ID=" + tooEarly))
        .contains("worker id 647");

    // Every pod is pinned, but one of the two keys is missing.
    Pod pinned = pinned(library, 0);
    forgotten.stop();
    long largest = largestId();
    pinned.carryOn();
    assertThat(refusal(library, "nivis.generators.snowflake.worker-range=512,1023"))
        .contains("worker id 647");
    assertThat(refusal(library, "nivis.generators.snowflake.above=" + largest))
        .contains("worker id 0");
  }

  @ParameterizedTest
  @EnumSource
  void afterAPauseTheKeyInTheRefusalIsEnough(Library library) throws Exception {
    unpinned(library).stop();
    long largest = largestId();
    String key =
        Pattern.compile("nivis\\S+above=\\d+")
            .matcher(refusal(library))
            .results()
            .findFirst()
            .orElseThrow()
            .group();
    Pod first = migrated(library, key);
    Pod second = migrated(library, key);
    assertThat(List.of(first, second)).flatMap(pod -> pod.ids).allMatch(id -> id > largest);
  }

  /** With the check off, a new pod may claim the worker id that an old one guessed. */
  @ParameterizedTest
  @EnumSource
  void withoutTheStepsAndTheCheckIdsRepeat(Library library) {
    IdentifierGenerator stock = new DefaultIdentifierGenerator(InetAddress.getLoopbackAddress());
    LongSupplier old =
        library == Library.HUTOOL
            ? IdUtil::getSnowflakeNextId
            : () -> stock.nextId(null).longValue();
    Pod pod =
        start(
            JDBC_AND_NIVIS,
            "columns.properties",
            "nivis.check-id-columns=false",
            "nivis.generators.snowflake.worker-range=%1$d,%1$d".formatted(worker(old.getAsLong())));
    Snowflake ids = nivis(pod).snowflake("snowflake");

    // A burst uses up whole milliseconds, so the two soon meet in one.
    List<long[]> bursts = new ArrayList<>();
    Optional<Long> repeated =
        Stream.generate(
                () -> {
                  bursts.add(ids.nextIds(100_000));
                  return old.getAsLong();
                })
            .limit(200)
            .filter(id -> bursts.stream().anyMatch(burst -> Arrays.binarySearch(burst, id) >= 0))
            .findFirst();
    assertThat(repeated).as("an ID that both made").isPresent();
  }

  /** Leaf's own database, with a tag that has the name of one of nivis's built-in generators. */
  private JdbcTemplate leafDatabase() {
    server.create(database + "_leaf");
    JdbcTemplate leaf = server.sql(database + "_leaf");
    leaf.execute(LeafSegments.TABLE);
    leaf.execute("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('order', 1, 3)");
    return leaf;
  }

  private Pod onLeaf(JdbcTemplate leaf) throws Exception {
    LeafSegments segments = new LeafSegments(leaf, "order");
    return start(JDBC).keepWriting(pod -> pod.insert(segments.nextId()));
  }

  private static long segmentId(Nivis nivis) {
    long id = nivis.segment("segment:order").nextId();
    return id;
  }

  private Pod fromLeaf() throws Exception {
    return start(
            JDBC_AND_NIVIS,
            "leaf.properties",
            "leaf.segment.url=" + server.url(database + "_leaf"),
            "leaf.segment.username=root",
            "leaf.segment.password=")
        .keepWriting(pod -> pod.insert(segmentId(nivis(pod))));
  }

  @Test
  void leafAndNivisShareATable() throws Exception {
    JdbcTemplate leaf = leafDatabase();
    List<Pod> migrated = new ArrayList<>();
    for (Pod old : List.of(onLeaf(leaf), onLeaf(leaf))) {
      Pod pod = fromLeaf();
      migrated.add(pod);
      old.carryOn().stop();
      // Each took ranges both below and above one of the other's.
      assertThat(pod.ids.get(0)).isStrictlyBetween(old.ids.get(0), old.ids.get(old.ids.size() - 1));
    }

    // Going back: Leaf finds its row as it was, and continues above all that nivis issued.
    for (Pod pod : migrated) {
      pod.stop();
    }
    long largest = largestId();
    assertThat(onLeaf(leaf).ids).allMatch(id -> id > largest);
    assertThat(
            leaf.queryForList("SELECT step FROM leaf_alloc WHERE biz_tag = 'order'", Integer.class))
        .containsExactly(3);
  }

  @Test
  void awayFromLeafsDatabaseATagIsRefusedAndAConfiguredGeneratorRepeats() throws Exception {
    onLeaf(leafDatabase());
    Pod pod = start(JDBC_AND_NIVIS, "nivis.generators.payments.kind=segment");
    assertThatThrownBy(() -> segmentId(nivis(pod)))
        .isInstanceOf(NivisException.class)
        .hasMessageContaining("order");
    assertThatThrownBy(() -> pod.insert(nivis(pod).segment("payments").nextId()))
        .isInstanceOf(DuplicateKeyException.class);
  }
}
