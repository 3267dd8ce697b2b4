package dev.nivis.frameworks.boot3;

import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.druid.pool.DruidDataSource;
import com.baomidou.dynamic.datasource.DynamicRoutingDataSource;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import dev.nivis.Layout;
import dev.nivis.Nivis;
import dev.nivis.frameworks.App;
import dev.nivis.frameworks.MyBatisPlusTest.Note;
import dev.nivis.frameworks.MyBatisPlusTest.Notes;
import java.util.List;
import javax.sql.DataSource;
import org.apache.ibatis.session.SqlSessionFactory;
import org.junit.jupiter.api.Test;
import org.mybatis.spring.mapper.MapperFactoryBean;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.transaction.support.TransactionTemplate;

/** The starter of MyBatis-Plus, and the data sources that are usual beside it. */
class EcosystemTest {
  static class Mappers {
    @Bean
    MapperFactoryBean<Notes> notes(SqlSessionFactory sessions) {
      MapperFactoryBean<Notes> notes = new MapperFactoryBean<>(Notes.class);
      notes.setSqlSessionFactory(sessions);
      return notes;
    }
  }

  private static App plus() {
    return new App()
        .withTables()
        .with("MybatisPlus")
        .with(Mappers.class)
        .keys("mybatis-plus.global-config.banner=false");
  }

  private static long worker(long id) {
    return Layout.parse("mybatis-plus").decode(id).worker();
  }

  private static long insert(App app) {
    try (ConfigurableApplicationContext context = app.start()) {
      Note note = new Note();
      context.getBean(Notes.class).insert(note);
      assertThat(worker(IdWorker.getId())).isEqualTo(worker(note.id));
      return note.id;
    }
  }

  @Test
  void theKeysThatPinnedTheOldPodsMayStay() {
    App app =
        plus()
            .keys(
                "mybatis-plus.global-config.sequence.datacenter-id=1",
                "mybatis-plus.global-config.sequence.worker-id=2");
    assertThat(worker(insert(app.keys("nivis.enabled=false")))).isEqualTo(34);
    assertThat(app.keys("nivis.enabled=true").refusal()).contains("worker id 34");
    assertThat(worker(insert(app.keys("nivis.generators.snowflake.worker-range=512,1023"))))
        .isEqualTo(512);
  }

  static class Own {
    @Bean
    IdentifierGenerator own() {
      return entity -> 42;
    }
  }

  @Test
  void theApplicationsOwnGeneratorWinsWithAWarning() {
    App app = plus().with(Own.class);
    assertThat(insert(app)).isEqualTo(42);
    assertThat(app.log()).contains("remove that IdentifierGenerator");
  }

  static class Druid {
    @Bean
    DataSource druid(@Value("${size}") int size) {
      DruidDataSource pool = new DruidDataSource();
      pool.setUrl(App.database());
      pool.setMaxActive(size);
      return pool;
    }
  }

  @Test
  void anotherPoolMustSpareOneConnection() {
    App app = new App().with(Druid.class).withShop();
    assertThat(app.keys("size=1").refusal()).contains("Raise its size to 2");
    try (ConfigurableApplicationContext context = app.keys("size=2").start()) {
      String number =
          context
              .getBean(TransactionTemplate.class)
              .execute(transaction -> context.getBean(Nivis.class).serial("invoices").nextId("UK"));
      assertThat(number).isEqualTo("UK-001");
    }
  }

  static class Dynamic {
    @Bean
    DataSource dynamic() {
      DynamicRoutingDataSource router = new DynamicRoutingDataSource(List.of());
      router.addDataSource("master", new DriverManagerDataSource(App.database()));
      return router;
    }
  }

  @Test
  void aDynamicDataSourceIsRefused() {
    assertThat(new App().with(Dynamic.class).refusal()).contains("routes or shards");
  }
}
