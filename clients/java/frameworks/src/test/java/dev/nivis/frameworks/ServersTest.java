package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import dev.nivis.Lender;
import dev.nivis.Nivis;
import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import io.micrometer.core.instrument.MeterRegistry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import javax.sql.DataSource;
import org.apache.ibatis.session.SqlSessionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;

/** The starter, borrowing from a real server. */
class ServersTest {
  static class Customer {
    @NivisId long id;

    @NivisId("customers")
    String reference;

    @NivisId("uuid7")
    String uuid;
  }

  @Test
  void anApplicationNeedsNoDataSource(@TempDir Path folder) throws Exception {
    Files.write(folder.resolve("shop.token"), Collections.singleton("shop-secret"));
    try (Lender lender =
        new Lender(
            folder,
            "[clients.shop]",
            "token_file = 'shop.token'",
            "generators = ['snowflake', 'customers', 'uuid7']",
            "may = ['issue', 'borrow']",
            "[generators]",
            "snowflake = { kind = 'snowflake', window = '600ms', max_lag = '0s' }",
            "customers = { kind = 'snowflake', prefix = 'cus_' }")) {
      App app = new App().with(ActuatorTest.ACTUATOR).on(lender).without("DataSource");
      assertThat(App.messages(() -> takeOne(app.keys("nivis.token=wrong")))).contains("token");
      try (ConfigurableApplicationContext context = app.keys("nivis.token=shop-secret").start()) {
        assertThat(context.getBeanNamesForType(DataSource.class)).isEmpty();
        Customer customer = new Customer();
        context.getBean(NivisIds.class).fill(customer);
        assertThat(customer.id).isPositive();
        assertThat(customer.reference).startsWith("cus_");
        assertThat(customer.uuid).hasSize(36);

        MeterRegistry meters = context.getBean(MeterRegistry.class);
        assertThat(meters.get("nivis.ids").functionCounters())
            .extracting(counter -> counter.count())
            .containsExactly(1.0, 1.0, 1.0);
        assertThat(meters.get("nivis.window.left").timeGauges()).hasSize(1);
        assertThat(ActuatorTest.health(context, ".details['servers']"))
            .isEqualTo(Collections.singletonList(lender.url()));
        lender.kill();
        StarterTest.await(
            () ->
                meters.get("nivis.generator.up").tag("generator", "snowflake").gauge().value()
                    == 0);
        assertThat(ActuatorTest.health(context, ".details['state']")).isEqualTo("degraded");
        lender.start();
        StarterTest.await(() -> ActuatorTest.health(context, ".details['state']").equals("ready"));
        assertThat(app.log()).contains("borrows from " + lender.url()).doesNotContain("secret");
      }
    }
  }

  private static void takeOne(App app) {
    try (ConfigurableApplicationContext context = app.start()) {
      context.getBean(Nivis.class).snowflake("snowflake");
    }
  }

  @Test
  void myBatisPlusFillsItsEntitiesAsOnAStore(@TempDir Path folder) throws IOException {
    try (Lender lender = App.shopLender(folder)) {
      App app = new App().withTables().with(MyBatisPlusTest.ByHand.class).on(lender);
      try (ConfigurableApplicationContext context = app.start()) {
        MyBatisPlusTest.Note note = new MyBatisPlusTest.Note();
        context.getBean(MyBatisPlusTest.Notes.class).insert(note);
        assertThat(note.id).isLessThan(IdWorker.getId());
        Nivis nivis = context.getBean(Nivis.class);
        assertThat(nivis.snowflake("snowflake").status().issued()).isEqualTo(2);

        MyBatisPlusTest.mapper(
                context.getBean(SqlSessionFactory.class), MyBatisPlusTest.Sales.class)
            .insert(new MyBatisPlusTest.Sale(133));
        JdbcTemplate sql = context.getBean(JdbcTemplate.class);
        assertThat(
                sql.queryForObject(
                    "SELECT CONCAT(MOD(id, 128), ' ', invoice, ' ', LENGTH(number)) FROM sale",
                    String.class))
            .isEqualTo("5 UK-001 25");
        assertThat(App.messages(() -> sql.execute("SELECT 1 FROM nivis_records")))
            .contains("not found");
        assertThat(app.log()).contains("cannot check the tables");
      }
    }
  }

  @Test
  void keysOfTheOtherSourceAreRefusedByName(@TempDir Path folder) {
    App app = new App().keys("nivis.token=secret");
    assertThat(app.refusal()).contains("set nivis.servers").doesNotContain("secret");
    app.keys("nivis.servers[0]=https://a", "nivis.generators.a.kind=gene");
    assertThat(app.keys("nivis.store-id=1", "nivis.id-columns.a=b.c").refusal())
        .contains(
            "remove nivis.allow-lossy-store, nivis.generators, nivis.id-columns, nivis.store-id");
    assertThat(
            new App()
                .keys(
                    "nivis.allow-lossy-store=false",
                    "nivis.servers=https://a,https://b",
                    "nivis.authority=" + folder.resolve("missing.pem"))
                .refusal())
        .contains("missing.pem", "name a PEM file");
  }
}
