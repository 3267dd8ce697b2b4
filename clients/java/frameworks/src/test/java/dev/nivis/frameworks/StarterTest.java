package dev.nivis.frameworks;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.zaxxer.hikari.HikariDataSource;
import dev.nivis.Nivis;
import dev.nivis.NivisIds;
import dev.nivis.Settings;
import dev.nivis.Snowflake;
import dev.nivis.spring.GeneratorProperties;
import dev.nivis.spring.NivisAutoConfiguration;
import dev.nivis.spring.NivisCustomizer;
import dev.nivis.spring.NivisProperties;
import java.lang.reflect.Method;
import java.net.URL;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.LazyConnectionDataSourceProxy;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.StreamUtils;

class StarterTest {
  private static JdbcTemplate sql(String url) {
    return new JdbcTemplate(new DriverManagerDataSource(url, "sa", ""));
  }

  private static boolean hasStore(DataSource source) {
    return !new JdbcTemplate(source)
        .queryForList("SELECT 1 FROM information_schema.tables WHERE table_name = 'NIVIS_RECORDS'")
        .isEmpty();
  }

  private static DataSource plain() {
    return new DriverManagerDataSource(App.database());
  }

  @Test
  void needsNoKeyAndLogsTheStoreItUses(@TempDir Path folder) {
    App app =
        new App()
            .keys(
                "spring.datasource.url=jdbc:h2:" + folder.resolve("shop"),
                "nivis.allow-lossy-store=false");
    String store;
    try (ConfigurableApplicationContext context = app.start()) {
      store = context.getBean(Nivis.class).storeId();
      assertThat(context.getBean(Nivis.class).snowflake("snowflake").nextId()).isPositive();
      assertThat(hasStore(context.getBean(DataSource.class))).isTrue();
    }
    assertThat(app.log())
        .contains("unique only among the services on this store", "nivis.store-id=" + store);
    assertThat(app.keys("nivis.store-id=" + store).refusal()).isEmpty();
    assertThat(new App().keys("nivis.store-id=" + store).refusal()).contains(store);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "nivis.allow-lossy-store=false | set nivis.allow-lossy-store=true",
        "nivis.stor=x | nivis.stor",
        "nivis.generators.gene.windw=3s | nivis.generators.gene.windw",
        "nivis.generators.gene.window=soon | is not a duration",
        "nivis.generators.typo.window=3s | no such generator",
        "nivis.region.index=1 | set both nivis.region.index and nivis.region.count",
        "nivis.data-source=ids | the application has [dataSource]",
        "nivis.store=mysql://ids@localhost/ids | nivis.store does not begin with jdbc:",
        "nivis.store=jdbc:none:?password=hunter2 | no JDBC driver takes the URL in nivis.store",
        "nivis.witness-username=ids | set nivis.witness to the JDBC URL"
      })
  void aWrongKeyStopsTheStart(String key, String message) {
    assertThat(new App().keys(key).refusal()).contains(message).doesNotContain("hunter2");
  }

  @Test
  void keysMirrorTheConfigurationFileInEitherSpelling() {
    App app =
        new App()
            .keys(
                "nivis.region.index=1",
                "nivis.region.count=2",
                "nivis.builtins=false",
                "nivis.generators.order_ids.kind=snowflake",
                "nivis.generators.order_ids.worker_range[0]=700",
                "nivis.generators.order_ids.worker_range[1]=710",
                "nivis.generators.wide.kind=gene",
                "nivis.generators.wide.shards=100",
                "nivis.generators.uk.kind=serial",
                "nivis.generators.uk.pattern={key}{seq:2}",
                "nivis.generators.uk.keys=UK,DE",
                "nivis.generators.uk.default-key=DE");
    try (ConfigurableApplicationContext context = app.start()) {
      Nivis nivis = context.getBean(Nivis.class);
      assertThat(nivis.statuses()).containsOnlyKeys("order_ids", "wide", "uk");
      assertThat(nivis.snowflake("order_ids").status().worker()).hasValue(700);
      assertThat(nivis.gene("wide").status().worker()).hasValue(512);
      assertThat(nivis.gene("wide").nextId(1234) % 100).isEqualTo(34);
      assertThat(nivis.serial("uk").nextId()).startsWith("DE");
      assertThat(App.messages(() -> nivis.serial("uk").nextId("FR"))).contains("is not one of");
      assertThat(App.messages(() -> nivis.snowflake("snowflake"))).contains("no such generator");
    }
  }

  @Test
  void everyKeyThatTheLibraryKnowsCanBeSet() {
    List<String> setters = new ArrayList<>();
    for (Method method : GeneratorProperties.class.getMethods()) {
      setters.add(method.getName().toLowerCase(Locale.ROOT));
    }
    for (String kind : new String[] {"snowflake", "gene", "order", "segment", "serial"}) {
      String refusal =
          App.messages(
              () ->
                  Nivis.builder()
                      .dataSource(plain())
                      .generator("a", Settings.kind(kind).set("none", 1))
                      .open());
      for (String key : refusal.replaceFirst("(?s).* it knows (.*?);.*", "$1").split(", ", -1)) {
        assertThat(setters).contains("set" + key.replace("_", ""));
      }
    }
  }

  @Test
  void anIdeFindsTheKeysWithTheirDescriptions() throws Exception {
    String home =
        NivisProperties.class.getProtectionDomain().getCodeSource().getLocation().toString();
    URL file =
        Collections.list(
                getClass()
                    .getClassLoader()
                    .getResources("META-INF/spring-configuration-metadata.json"))
            .stream()
            .filter(url -> url.toString().contains(home))
            .findAny()
            .get();
    assertThat(StreamUtils.copyToString(file.openStream(), UTF_8))
        .contains(
            "\"nivis.allow-lossy-store\"",
            "\"nivis.json.ids-as-strings\"",
            "\"nivis.region.index\"",
            "\"nivis.servers\"",
            "\"nivis.token\"",
            "\"nivis.authority\"",
            "dev.nivis.spring.GeneratorProperties>",
            "JDBC URL of the store");
  }

  static class Several {
    @Bean
    DataSource orders() {
      return plain();
    }

    @Bean
    DataSource ids() {
      return plain();
    }

    @Bean
    DataSource spare() {
      return plain();
    }
  }

  @Test
  void oneOfSeveralDataSourcesIsNamedAndAnotherIsTheWitness() {
    App app = new App().with(Several.class);
    assertThat(app.refusal()).contains("the application has [", "set nivis.data-source to");
    try (ConfigurableApplicationContext context =
        app.keys("nivis.data-source=ids", "nivis.witness-data-source=spare").start()) {
      assertThat(context.getBean(Nivis.class).segment("segment").nextId()).isEqualTo(1);
      assertThat(hasStore(context.getBean("orders", DataSource.class))).isFalse();
      assertThat(hasStore(context.getBean("ids", DataSource.class))).isTrue();
      assertThat(
              new JdbcTemplate(context.getBean("spare", DataSource.class))
                  .queryForObject("SELECT COUNT(*) FROM nivis_records", Long.class))
          .isPositive();
    }
  }

  static class Routed {
    @Bean
    @Primary
    DataSource routed() {
      AbstractRoutingDataSource router =
          new AbstractRoutingDataSource() {
            @Override
            protected Object determineCurrentLookupKey() {
              return "east";
            }
          };
      router.setTargetDataSources(Collections.singletonMap("east", plain()));
      router.afterPropertiesSet();
      return new LazyConnectionDataSourceProxy(router);
    }

    @Bean
    DataSource ids() {
      return plain();
    }
  }

  @Test
  void aRoutingDataSourceIsRefusedAndBothRemediesWork() {
    assertThat(new App().with(Routed.class).refusal())
        .contains("routes or shards", "set nivis.store to", "set nivis.data-source to");
    assertThat(new App().with(Routed.class).keys("nivis.data-source=ids").refusal()).isEmpty();
    String store = App.database();
    String witness = App.database();
    assertThat(
            new App()
                .with(Routed.class)
                .keys(
                    "nivis.store=" + store,
                    "nivis.username=sa",
                    "nivis.witness=" + witness,
                    "nivis.witness-username=sa")
                .refusal())
        .isEmpty();
    assertThat(hasStore(sql(store).getDataSource())).isTrue();
    assertThat(hasStore(sql(witness).getDataSource())).isTrue();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 4})
  void aStrictSerialIsServedWhileTransactionsHoldTheWholePool(int size) throws Exception {
    App app =
        new App()
            .withShop()
            .keys(
                "spring.datasource.hikari.maximum-pool-size=" + size,
                "spring.datasource.hikari.auto-commit=false");
    ExecutorService callers = Executors.newFixedThreadPool(size);
    try (ConfigurableApplicationContext context = app.start()) {
      Nivis nivis = context.getBean(Nivis.class);
      CyclicBarrier poolIsEmpty = new CyclicBarrier(size);
      Callable<String> rolledBack =
          () ->
              context
                  .getBean(TransactionTemplate.class)
                  .execute(
                      transaction -> {
                        transaction.setRollbackOnly();
                        assertThat(catchThrowable(() -> poolIsEmpty.await(20, TimeUnit.SECONDS)))
                            .isNull();
                        return nivis.serial("invoices").nextId("UK");
                      });
      List<String> numbers = new ArrayList<>();
      for (Future<String> number : callers.invokeAll(Collections.nCopies(2 * size, rolledBack))) {
        numbers.add(number.get());
      }
      assertThat(numbers).doesNotHaveDuplicates();
      assertThat(nivis.serial("invoices").nextId("UK")).isEqualTo("UK-00" + (2 * size + 1));
    } finally {
      callers.shutdownNow();
    }
  }

  @Test
  void aBrokenConnectionIsReplacedWhileThePoolIsEmptyAndWithTheNewPassword() {
    App app =
        new App()
            .withShop()
            .keys(
                "spring.datasource.username=sa",
                "spring.datasource.hikari.maximum-pool-size=1",
                "nivis.timeout=30s");
    try (ConfigurableApplicationContext context = app.start()) {
      JdbcTemplate sql = context.getBean(JdbcTemplate.class);
      Nivis nivis = context.getBean(Nivis.class);
      context
          .getBean(TransactionTemplate.class)
          .executeWithoutResult(
              transaction -> {
                sql.execute("SET PASSWORD 'rotated'");
                context
                    .getBean(HikariDataSource.class)
                    .getHikariConfigMXBean()
                    .setPassword("rotated");
                assertThat(
                        sql.queryForList(
                            "SELECT ABORT_SESSION(session_id) FROM information_schema.sessions WHERE session_id <> SESSION_ID()"))
                    .isNotEmpty();
                // The call that meets the broken connection may fail.
                Runnable call = () -> nivis.serial("invoices").nextId("UK");
                await(() -> App.messages(call).isEmpty());
              });
    }
  }

  static void await(BooleanSupplier condition) {
    long end = System.nanoTime() + Duration.ofSeconds(60).toNanos();
    while (!condition.getAsBoolean()) {
      assertThat(System.nanoTime() - end).as("a minute has passed").isNegative();
      LockSupport.parkNanos(20_000_000);
    }
  }

  @Test
  void shutdownFreesTheWorkerIdAndEveryConnection() {
    App app =
        new App().keys("spring.datasource.username=sa", "nivis.generators.snowflake.window=10m");
    app.start().close();
    assertThat(
            sql(app.url)
                .queryForObject("SELECT COUNT(*) FROM information_schema.sessions", Long.class))
        .isEqualTo(1);
    assertThat(App.messages(NivisIds::shared)).contains("nivis is not running");
    try (ConfigurableApplicationContext first = app.start();
        ConfigurableApplicationContext second = app.start()) {
      assertThat(first.getBean(Nivis.class).snowflake("snowflake").status().worker()).hasValue(0);
      assertThat(second.getBean(Nivis.class).snowflake("snowflake").status().worker()).hasValue(1);
    }
  }

  /** An application's beans are made before those of auto-configurations, unless they must wait. */
  static class Eager {
    @Bean
    Long firstId(Nivis nivis) {
      return nivis.snowflake("snowflake").nextId();
    }
  }

  @Test
  void flywayFindsAnEmptySchema() {
    try (ConfigurableApplicationContext context =
        new App().with("Flyway").with(Eager.class).start()) {
      assertThat(context.getBean(JdbcTemplate.class).queryForList("SELECT * FROM migrated"))
          .isEmpty();
    }
  }

  @Test
  void liquibaseMakesTheTableThatNivisThenUses() {
    App app =
        new App()
            .with("Liquibase")
            .with(Eager.class)
            .keys(
                "spring.liquibase.change-log=classpath:db/changelog/leaf.sql", "nivis.table=TAGS");
    try (ConfigurableApplicationContext context = app.start()) {
      assertThat(context.getBean(Nivis.class).segment("tickets").nextId()).isEqualTo(7000);
    }
  }

  static class Own {
    @Bean
    Nivis own() {
      return Nivis.open(plain());
    }
  }

  @Test
  void theApplicationsOwnNivisIsUsed() {
    try (ConfigurableApplicationContext context = new App().with(Own.class).start()) {
      assertThat(NivisIds.shared().generator(""))
          .isSameAs(context.getBean("own", Nivis.class).snowflake("snowflake"));
      assertThat(hasStore(context.getBean(DataSource.class))).isFalse();
    }
  }

  static class Yesterday {
    @Bean
    NivisCustomizer clock() {
      return builder -> builder.clock(Clock.offset(Clock.systemUTC(), Duration.ofDays(-1)));
    }
  }

  @Test
  void aCustomizerChangesTheBuilder() {
    try (ConfigurableApplicationContext context = new App().with(Yesterday.class).start()) {
      Snowflake ids = context.getBean(Nivis.class).snowflake("snowflake");
      assertThat(ids.decode(ids.nextId()).time())
          .isBefore(Instant.now().minus(Duration.ofHours(23)));
    }
  }

  @ImportAutoConfiguration(NivisAutoConfiguration.class)
  static class Slice {
    @Bean
    DataSource source() {
      return plain();
    }
  }

  @Test
  void aTestSliceCanImportIt() {
    try (ConfigurableApplicationContext context =
        new SpringApplicationBuilder(Slice.class)
            .web(WebApplicationType.NONE)
            .properties("kept=Nivis", "nivis.allow-lossy-store=true", "spring.main.banner-mode=off")
            .run()) {
      assertThat(NivisIds.shared().generator(""))
          .isSameAs(context.getBean(Nivis.class).snowflake("snowflake"));
    }
  }

  @Test
  void itCanBeTurnedOff() {
    try (ConfigurableApplicationContext context = new App().keys("nivis.enabled=false").start()) {
      assertThat(context.getBeanNamesForType(Nivis.class)).isEmpty();
    }
  }
}
