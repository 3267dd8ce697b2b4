package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import dev.nivis.Nivis;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.TimeGauge;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;

class ActuatorTest {
  static final String ACTUATOR =
      "Endpoint|HealthEndpoint|HealthContributor|HealthContributorRegistry|Metrics|CompositeMeterRegistry|SimpleMetricsExport|DataSourcePoolMetrics";

  private final App app = new App().with(ACTUATOR);

  static Object health(ConfigurableApplicationContext context, String part) {
    return App.ask(context.getBean("healthEndpoint"), "healthForPath('nivis')" + part);
  }

  @Test
  void healthFollowsTheGeneratorsThroughAnOutage() {
    app.keys(
        "nivis.generators.snowflake.window=600ms",
        "nivis.generators.snowflake.max-lag=0",
        "nivis.generators.gene.window=10m");
    try (ConfigurableApplicationContext context = app.start()) {
      MeterRegistry meters = context.getBean(MeterRegistry.class);
      JdbcTemplate sql = context.getBean(JdbcTemplate.class);
      assertThat(health(context, ".details['store']"))
          .isEqualTo(context.getBean(Nivis.class).storeId());
      sql.execute("ALTER TABLE nivis_records RENAME TO away");
      StarterTest.await(
          () ->
              meters.get("nivis.generator.up").tag("generator", "snowflake").gauge().value() == 0);
      assertThat(health(context, ".status.code")).as("the gene can still issue").isEqualTo("UP");
      assertThat(health(context, ".details['state']")).isEqualTo("degraded");
      assertThat(health(context, ".details['generators']['snowflake']").toString())
          .startsWith("not ready: ");
      assertThat(meters.get("nivis.degraded").gauge().value()).isEqualTo(1);
      sql.execute("ALTER TABLE away RENAME TO nivis_records");
      StarterTest.await(() -> health(context, ".details['state']").equals("ready"));
      context.getBean(Nivis.class).close();
      assertThat(health(context, ".status.code")).isEqualTo("DOWN");
      assertThat(meters.get("nivis.ready").gauge().value()).isEqualTo(0);
    }
  }

  @Test
  void anInstanceThatWasTakenOutOfServiceRecoversWithoutACall() {
    try (ConfigurableApplicationContext context =
        app.keys("nivis.generators.serial.kind=serial").start()) {
      JdbcTemplate sql = context.getBean(JdbcTemplate.class);
      sql.execute("ALTER TABLE nivis_serials RENAME TO away");
      assertThat(App.messages(() -> context.getBean(Nivis.class).serial("serial").nextId()))
          .isNotEmpty();
      assertThat(health(context, ".status.code")).isEqualTo("DOWN");
      sql.execute("ALTER TABLE away RENAME TO nivis_serials");
      StarterTest.await(() -> health(context, ".status.code").equals("UP"));
    }
  }

  @Test
  void theIndicatorCanBeTurnedOff() {
    try (ConfigurableApplicationContext context =
        app.keys("management.health.nivis.enabled=false").start()) {
      assertThat(health(context, "")).isNull();
    }
  }

  @Test
  void metersCountAndHaveTheNamesOfTheServersMetrics() throws IOException {
    try (ConfigurableApplicationContext context = app.withShop().start()) {
      Nivis nivis = context.getBean(Nivis.class);
      MeterRegistry meters = context.getBean(MeterRegistry.class);
      for (int round = 0; round < 5; round++) {
        nivis.gene("sales").nextId(1);
        nivis.gene("sales").nextIds(1, 2);
        nivis.order("numbers").nextIds(3);
        nivis.serial("invoices").nextIds("K" + round, 3);
        nivis.segment("segment").nextId();
        nivis.segment("segment").nextIds(2);
      }
      assertThat(meters.get("nivis.ids").functionCounters())
          .extracting(counter -> counter.count())
          .containsExactly(15.0, 15.0, 15.0, 15.0);
      assertThat(
              meters
                  .get("nivis.window")
                  .tag("generator", "sales")
                  .timeGauge()
                  .value(TimeUnit.SECONDS))
          .isEqualTo(60);
      assertThat(
              meters
                  .get("nivis.window.left")
                  .tag("generator", "sales")
                  .timeGauge()
                  .value(TimeUnit.SECONDS))
          .isBetween(1.0, 62.0);
      assertThat(meters.get("nivis.range.left").tag("generator", "segment").gauge().value())
          .isPositive();
      context.getBean(JdbcTemplate.class).execute("SELECT 1");
      assertThat(meters.get("hikaricp.connections.max").gauges())
          .as("the application's pool alone")
          .hasSize(1);

      String manual =
          new String(
              Files.readAllBytes(Paths.get("../../../../docs/operations.md")),
              StandardCharsets.UTF_8);
      assertThat(meters.getMeters())
          .filteredOn(meter -> meter.getId().getName().startsWith("nivis"))
          .hasSize(2 + 2 * 7 + 2 * 3)
          .allSatisfy(
              meter -> {
                String unit =
                    meter instanceof TimeGauge
                        ? "_seconds"
                        : meter.getId().getType() == Meter.Type.COUNTER ? "_total" : "";
                assertThat(manual)
                    .contains("`" + meter.getId().getName().replace('.', '_') + unit + "`");
              });
    }
  }
}
