package dev.nivis.frameworks.jpa;

import static org.assertj.core.api.Assertions.assertThat;

import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import dev.nivis.Lender;
import dev.nivis.Nivis;
import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import dev.nivis.frameworks.App;
import jakarta.persistence.CascadeType;
import jakarta.persistence.Column;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;
import jakarta.persistence.ManyToOne;
import jakarta.persistence.OneToMany;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import org.hibernate.stat.Statistics;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.AutoConfigurationPackage;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.data.jpa.repository.support.SimpleJpaRepository;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

class HibernateTest {
  @AutoConfigurationPackage
  static class Here {}

  @Entity(name = "Sale")
  static class Sale {
    @Id
    @NivisId(value = "sales", key = "userId")
    Long id;

    @NivisId(value = "invoices", key = "country")
    @Column(nullable = false)
    String invoice;

    long userId;
    String country = "UK";

    @OneToMany(mappedBy = "sale", cascade = CascadeType.ALL)
    List<Line> lines = new ArrayList<>();

    Sale() {}

    Sale(long userId) {
      this.userId = userId;
    }
  }

  @Entity(name = "Line")
  static class Line {
    @Id
    @NivisId(value = "sales", key = "sale.id")
    String id;

    @ManyToOne Sale sale;
  }

  @Entity(name = "Receipt")
  static class Receipt {
    @Id
    @GeneratedValue(strategy = GenerationType.IDENTITY)
    Long id;

    @NivisId("segment")
    @Column(nullable = false)
    int number;
  }

  private final App app = app();

  private static App app() {
    return new App()
        .with("HibernateJpa")
        .with(Here.class)
        .withShop()
        .keys(
            "spring.jpa.hibernate.ddl-auto=update",
            "spring.jpa.properties.hibernate.jdbc.batch_size=50",
            "spring.jpa.properties.hibernate.generate_statistics=true",
            "spring.datasource.hikari.maximum-pool-size=1");
  }

  private static void commit(ConfigurableApplicationContext context, Consumer<EntityManager> work) {
    context
        .getBean(EntityManagerFactory.class)
        .unwrap(SessionFactory.class)
        .inTransaction(work::accept);
  }

  private static List<String> sales(ConfigurableApplicationContext context) {
    return context
        .getBean(JdbcTemplate.class)
        .queryForList(
            "SELECT CONCAT(MOD(id, 128), ' ', invoice) FROM sale ORDER BY invoice", String.class);
  }

  @Test
  void everyWayOfInsertingFillsTheMarks() {
    insertInEveryWay();
  }

  @Test
  void soItDoesWithBorrowedGrants(@TempDir Path folder) throws IOException {
    try (Lender lender = App.shopLender(folder)) {
      app.on(lender);
      insertInEveryWay();
    }
  }

  private void insertInEveryWay() {
    try (ConfigurableApplicationContext context = app.start()) {
      Sale first = new Sale(129);
      Line line = new Line();
      line.sale = first;
      first.lines.add(line);
      Receipt receipt = new Receipt();
      commit(
          context,
          manager -> {
            assertThat(new SimpleJpaRepository<Sale, Long>(Sale.class, manager).save(first).invoice)
                .isEqualTo("UK-001");
            manager.merge(new Sale(2));
            Sale given = new Sale();
            given.id = 3L;
            manager.persist(given);
            manager.persist(receipt);
          });
      context
          .getBean(EntityManagerFactory.class)
          .unwrap(SessionFactory.class)
          .inStatelessTransaction(session -> session.insert(new Sale(4)));
      first.country = "DE";
      commit(context, manager -> manager.merge(first));
      assertThat(sales(context)).containsExactly("1 UK-001", "2 UK-002", "3 UK-003", "4 UK-004");
      assertThat(Long.parseLong(line.id) % 128).isEqualTo(1);
      assertThat(
              context
                  .getBean(JdbcTemplate.class)
                  .queryForObject("SELECT number FROM receipt", Integer.class))
          .isEqualTo(receipt.number)
          .isEqualTo(1);

      Statistics statistics =
          context.getBean(EntityManagerFactory.class).unwrap(SessionFactory.class).getStatistics();
      statistics.clear();
      commit(
          context,
          manager -> {
            for (int user = 0; user < 40; user++) {
              manager.persist(new Sale(user));
            }
          });
      assertThat(statistics.getPrepareStatementCount()).as("one batch, and no select").isEqualTo(1);
      assertThat(sales(context)).hasSize(44);
    }
  }

  @Test
  void twoApplicationsInOneProcessKeepToTheirOwnStores() {
    // With this key, whatever waits for the database also waits for Hibernate.
    App deferred = app().keys("spring.jpa.defer-datasource-initialization=true");
    try (ConfigurableApplicationContext first = app.start();
        ConfigurableApplicationContext second = deferred.start()) {
      for (ConfigurableApplicationContext context : List.of(first, second)) {
        commit(context, manager -> manager.persist(new Sale(9)));
        assertThat(sales(context)).containsExactly("9 UK-001");
      }
    }
  }

  @Test
  void withoutSpringTheSharedNivisServes() {
    try (Nivis nivis = Nivis.open(new DriverManagerDataSource(App.database()));
        NivisIds ids = new NivisIds(() -> nivis, "snowflake");
        SessionFactory sessions =
            new Configuration()
                .addAnnotatedClass(Receipt.class)
                .setProperty("hibernate.connection.url", App.database())
                .setProperty("hibernate.hbm2ddl.auto", "create")
                .buildSessionFactory()) {
      Receipt receipt = new Receipt();
      assertThat(App.messages(() -> sessions.inTransaction(session -> session.persist(receipt))))
          .contains("call NivisIds.share()");
      ids.share();
      sessions.inTransaction(session -> session.persist(receipt));
      assertThat(receipt.number).isEqualTo(1);
    }
  }

  @Test
  void theIdsOfAnotherGeneratorStopTheStart() {
    long stock = new DefaultIdentifierGenerator(7, 7).nextId(null);
    try (ConfigurableApplicationContext context = app.start()) {
      commit(context, manager -> manager.persist(new Sale(1)));
      context.getBean(JdbcTemplate.class).update("INSERT INTO line (id) VALUES (?)", stock);
    }
    assertThat(app.refusal())
        .contains("Line.id holds the ID " + stock, "nivis.generators.sales.above=" + stock);
    assertThat(app.log()).doesNotContain("could not check");
  }
}
