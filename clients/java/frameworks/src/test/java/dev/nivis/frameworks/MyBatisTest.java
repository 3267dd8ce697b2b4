package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import dev.nivis.NivisId;
import java.util.Arrays;
import java.util.List;
import javax.sql.DataSource;
import org.apache.ibatis.annotations.Insert;
import org.apache.ibatis.annotations.Param;
import org.apache.ibatis.session.ExecutorType;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactory;
import org.junit.jupiter.api.Test;
import org.mybatis.spring.SqlSessionFactoryBean;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;

class MyBatisTest {
  static class Sale {
    @NivisId(value = "sales", key = "userId")
    long id;

    @NivisId(value = "invoices", key = "country")
    String invoice;

    @NivisId("numbers")
    String number;

    final long userId;
    final String country;

    Sale(long userId, String country) {
      this.userId = userId;
      this.country = country;
    }
  }

  interface Sales {
    String INTO = "INSERT INTO sale (id, invoice, number) VALUES ";
    String EACH =
        "<script>"
            + INTO
            + "<foreach collection='all' item='s' separator=','>(#{s.id}, #{s.invoice}, #{s.number})</foreach></script>";

    @Insert(INTO + "(#{id}, #{invoice}, #{number})")
    void insert(Sale sale);

    @Insert(EACH)
    void insertList(@Param("all") List<Sale> all, @Param("unused") String unused);

    @Insert(EACH)
    void insertArray(@Param("all") Sale[] all);
  }

  static class ByHand {
    @Bean
    SqlSessionFactoryBean sessions(DataSource source) {
      SqlSessionFactoryBean factory = new SqlSessionFactoryBean();
      factory.setDataSource(source);
      return factory;
    }
  }

  @Test
  void aFactoryBuiltByHandFillsEveryFormOfInsert() {
    insertsInEveryForm(new App().with(ByHand.class));
  }

  @Test
  void soDoesTheFactoryOfAStarter() {
    insertsInEveryForm(
        new App().with("Mybatis|MybatisPlus").keys("mybatis-plus.global-config.banner=false"));
  }

  private static void insertsInEveryForm(App app) {
    try (ConfigurableApplicationContext context = app.withTables().withShop().start()) {
      SqlSessionFactory sessions = context.getBean(SqlSessionFactory.class);
      sessions.getConfiguration().addMapper(Sales.class);
      try (SqlSession session = sessions.openSession()) {
        session.getMapper(Sales.class).insert(new Sale(1, "UK"));
        session
            .getMapper(Sales.class)
            .insertList(
                Arrays.asList(new Sale(2, "UK"), new Sale(3, "DE"), new Sale(4, "UK")), null);
        session.getMapper(Sales.class).insertArray(new Sale[] {new Sale(5, "DE")});
      }
      try (SqlSession batch = sessions.openSession(ExecutorType.BATCH)) {
        batch.getMapper(Sales.class).insert(new Sale(6, "UK"));
        batch.getMapper(Sales.class).insert(new Sale(7, "UK"));
        batch.commit();
      }
      assertThat(
              context
                  .getBean(JdbcTemplate.class)
                  .queryForList(
                      "SELECT CONCAT(MOD(id, 128), ' ', invoice) FROM sale ORDER BY id",
                      String.class))
          .containsExactly(
              "1 UK-001", "2 UK-002", "3 DE-001", "4 UK-003", "5 DE-002", "6 UK-004", "7 UK-005");
    }
  }
}
