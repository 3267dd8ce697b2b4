package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.config.GlobalConfig;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import com.baomidou.mybatisplus.spring.MybatisSqlSessionFactoryBean;
import dev.nivis.Layout;
import dev.nivis.Nivis;
import dev.nivis.NivisId;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.sql.DataSource;
import org.apache.ibatis.session.SqlSessionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.mybatis.spring.SqlSessionTemplate;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;

/** MyBatis-Plus with a session factory that is built by hand, which works on every Spring Boot. */
public class MyBatisPlusTest {
  public static class Note {
    @TableId(type = IdType.ASSIGN_ID)
    public Long id;

    public String text = "hello";
  }

  /** A field named id is assigned by default. */
  public static class Label {
    public String id;
    public String text = "hello";
  }

  public static class Sale {
    @NivisId(value = "sales", key = "userId")
    Long id;

    @NivisId(value = "invoices", key = "country")
    String invoice;

    @NivisId("numbers")
    String number;

    Long userId;
    String country = "UK";

    Sale() {}

    Sale(long userId) {
      this.userId = userId;
    }
  }

  @TableName("note")
  public static class Counted {
    @TableId(type = IdType.AUTO)
    @NivisId
    Long id;
  }

  public interface Notes extends BaseMapper<Note> {}

  public interface Labels extends BaseMapper<Label> {}

  public interface Sales extends BaseMapper<Sale> {}

  public interface Counteds extends BaseMapper<Counted> {}

  static class ByHand {
    @Bean
    SqlSessionFactory sessions(DataSource source) throws Exception {
      GlobalConfig global = GlobalConfigUtils.defaults();
      global.setBanner(false);
      MybatisSqlSessionFactoryBean factory = new MybatisSqlSessionFactoryBean();
      factory.setDataSource(source);
      factory.setConfiguration(new MybatisConfiguration());
      factory.setGlobalConfig(global);
      return factory.getObject();
    }

    @Bean
    @DependsOnDatabaseInitialization
    Notes notes(SqlSessionFactory sessions) {
      return mapper(sessions, Notes.class);
    }

    @Bean
    Labels labels(SqlSessionFactory sessions) {
      return mapper(sessions, Labels.class);
    }
  }

  static <T> T mapper(SqlSessionFactory sessions, Class<T> type) {
    sessions.getConfiguration().addMapper(type);
    return new SqlSessionTemplate(sessions).getMapper(type);
  }

  private final App app = new App().withTables().with(ByHand.class);

  static class Early {
    @Bean
    Long early() {
      return IdWorker.getId();
    }
  }

  @Test
  void assignIdAndIdWorkerTakeTheDefaultGenerator() {
    App early =
        new App()
            .withTables()
            .with(Early.class, ByHand.class)
            .keys("nivis.default-generator=segment");
    try (ConfigurableApplicationContext context = early.start()) {
      Note note = new Note();
      Label label = new Label();
      context.getBean(Notes.class).insert(note);
      context.getBean(Labels.class).insert(label);
      assertThat(
              Arrays.<Object>asList(
                  context.getBean("early"), note.id, label.id, IdWorker.getIdStr()))
          .containsExactly(1L, 2L, "3", "4");
      assertThat(context.getBean(Notes.class).selectById(2).text).isEqualTo("hello");
    }
    assertThat(App.messages(IdWorker::getId)).contains("nivis is not running");
  }

  static class WithSales {
    @Bean
    Sales sales(SqlSessionFactory sessions) {
      return mapper(sessions, Sales.class);
    }
  }

  @Test
  void marksAreFilledInSingleAndBatchInserts() {
    app.with(WithSales.class).withShop().keys("spring.datasource.hikari.maximum-pool-size=1");
    try (ConfigurableApplicationContext context = app.start()) {
      Sales sales = context.getBean(Sales.class);
      sales.insert(new Sale(5));
      sales.insert(Arrays.asList(new Sale(300), new Sale(77)));
      List<Sale> stored = sales.selectList(null);
      assertThat(stored).extracting(sale -> sale.id % 128).containsExactly(5L, 44L, 77L);
      assertThat(stored)
          .extracting(sale -> sale.invoice)
          .containsExactly("UK-001", "UK-002", "UK-003");
      assertThat(stored).extracting(sale -> sale.number).doesNotHaveDuplicates();
      Sale change = new Sale(5);
      change.id = stored.get(0).id;
      sales.updateById(change);
      assertThat(sales.selectById(change.id).invoice).isEqualTo("UK-001");
    }
    assertThat(app.refusal()).as("its own IDs do not stop a restart").isEmpty();
  }

  static class WithCounted {
    @Bean
    Counteds counteds(SqlSessionFactory sessions) {
      return mapper(sessions, Counteds.class);
    }
  }

  @Test
  void aMarkThatCannotWorkStopsTheStart() {
    assertThat(new App().with(ByHand.class, WithCounted.class).refusal())
        .contains("Counted.id", "IdType.INPUT");
    assertThat(new App().with(ByHand.class, WithSales.class).refusal())
        .contains("Sale.id", "no such generator");
    assertThat(new App().with(ByHand.class).keys("nivis.default-generator=gene").refusal())
        .contains("make a snowflake or a segment the default");
  }

  @TableName("note")
  public static class Copied {
    @TableId(type = IdType.INPUT)
    Long id;
  }

  @TableName("label")
  public static class Marked {
    @TableId(type = IdType.INPUT)
    @NivisId("segment")
    String id;
  }

  public interface Copieds extends BaseMapper<Copied> {}

  public interface Markeds extends BaseMapper<Marked> {}

  static class WithInput {
    @Bean
    SqlSessionFactory sessions(DataSource source) throws Exception {
      return new ByHand().sessions(source);
    }

    @Bean
    Copieds copieds(SqlSessionFactory sessions) {
      return mapper(sessions, Copieds.class);
    }

    @Bean
    Markeds markeds(SqlSessionFactory sessions) {
      return mapper(sessions, Markeds.class);
    }
  }

  @Test
  void aKeyOfTheTypeInputMayBeCopiedOrMarked() {
    stockPodInserts("note", 2, 2);
    assertThat(app.refusal()).contains("@TableId(type = IdType.INPUT)");
    try (ConfigurableApplicationContext context =
        new App().with(WithInput.class).keys("spring.datasource.url=" + app.url).start()) {
      context.getBean(Markeds.class).insert(new Marked());
      assertThat(context.getBean(Markeds.class).selectById("1")).isNotNull();
    }
  }

  static class Farewell {
    @Bean
    DisposableBean farewell(Notes notes) {
      return () -> notes.insert(new Note());
    }
  }

  @Test
  void aBeanCanStillInsertAsItIsClosed() {
    app.with(Farewell.class).start().close();
    try (ConfigurableApplicationContext context = app.start()) {
      assertThat(context.getBean(Notes.class).selectCount(null)).isEqualTo(1);
    }
  }

  /** Writes a row as a pod with the stock generator does. */
  private long stockPodInserts(String table, long datacenter, long worker) {
    return plant(table, new DefaultIdentifierGenerator(worker, datacenter).nextId(null));
  }

  private long plant(String table, long id) {
    try (ConfigurableApplicationContext context =
        new App()
            .withTables()
            .keys("spring.datasource.url=" + app.url, "nivis.enabled=false")
            .start()) {
      context.getBean(JdbcTemplate.class).update("INSERT INTO " + table + " (id) VALUES (?)", id);
    }
    return id;
  }

  @ParameterizedTest
  @ValueSource(strings = {"note", "label"})
  void stockIdsStopEveryStartUntilAboveCoversThem(String table) {
    long id = stockPodInserts(table, 0, 0);
    assertThat(app.refusal()).contains(table + ".id holds the ID " + id);
    Matcher remedy = Pattern.compile("set (nivis\\S*above=\\d+)").matcher(app.refusal());
    assertThat(remedy.find()).isTrue();
    assertThat(app.keys(remedy.group(1)).refusal()).isEmpty();
    long later = stockPodInserts(table, 3, 9);
    assertThat(app.refusal()).as("the old pod had not stopped").contains("holds the ID " + later);
    assertThat(app.keys("nivis.check-id-columns=false").refusal()).isEmpty();
  }

  @Test
  void pinnedPodsMayGoOnWritingAndAnUnpinnedOneIsFound() {
    long lastUnpinned = stockPodInserts("note", 31, 1);
    stockPodInserts("note", 15, 31);
    assertThat(app.keys("nivis.generators.snowflake.worker-range=512,1023").refusal())
        .contains("holds the ID " + lastUnpinned);
    try (ConfigurableApplicationContext context =
        app.keys("nivis.generators.snowflake.above=" + lastUnpinned).start()) {
      assertThat(
              context.getBean(Nivis.class).snowflake("snowflake").decode(IdWorker.getId()).worker())
          .isEqualTo(512);
    }
    assertThat(stockPodInserts("note", 16, 5)).isGreaterThan(lastUnpinned);
    assertThat(app.refusal()).contains("worker id 517");
  }

  @Test
  void seedRowsAndMissingTablesStopNothing() {
    Instant lastMonth = Instant.now().minus(Duration.ofDays(30));
    plant("note", 1);
    plant("note", Long.MAX_VALUE);
    plant("label", 22);
    plant("note", Layout.parse("mybatis-plus").bounds(lastMonth, lastMonth).first());
    assertThat(app.refusal()).isEmpty();
    App empty = new App().with(ByHand.class);
    assertThat(empty.refusal()).isEmpty();
    assertThat(empty.log()).contains("could not check note.id");
  }

  @Test
  void aColumnThatNoEntityShowsIsCheckedByName() {
    long id = stockPodInserts("note", 1, 1);
    App plain = new App().keys("spring.datasource.url=" + app.url);
    assertThat(plain.refusal()).isEmpty();
    assertThat(plain.keys("nivis.id-columns.snowflake=label.id,note.id").refusal())
        .contains("note.id holds the ID " + id);
    assertThat(plain.keys("nivis.id-columns.snowflake=notes.id").refusal())
        .contains("names notes.id, which could not be read");
    assertThat(plain.keys("nivis.id-columns.snowflake=note;.id").refusal())
        .contains("write it like orders.id");
  }
}
