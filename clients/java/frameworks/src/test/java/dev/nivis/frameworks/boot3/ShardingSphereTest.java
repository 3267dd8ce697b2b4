package dev.nivis.frameworks.boot3;

import static org.assertj.core.api.Assertions.assertThat;

import dev.nivis.Gene;
import dev.nivis.Lender;
import dev.nivis.Nivis;
import dev.nivis.frameworks.App;
import dev.nivis.shardingsphere.NivisShardingAlgorithm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.shardingsphere.sharding.api.sharding.complex.ComplexKeysShardingValue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

class ShardingSphereTest {
  private static final String RULES =
      """
      dataSources:
        db0: {dataSourceClassName: com.zaxxer.hikari.HikariDataSource, jdbcUrl: "%s", username: sa}
        db1: {dataSourceClassName: com.zaxxer.hikari.HikariDataSource, jdbcUrl: "%s", username: sa}
      rules:
      - !SHARDING
        tables:
          sale:
            actualDataNodes: db${0..1}.sale_${0..2}
            databaseStrategy: {complex: {shardingColumns: "id,user_id", shardingAlgorithmName: databases}}
            tableStrategy: {complex: {shardingColumns: "id,user_id", shardingAlgorithmName: tables}}
            keyGenerateStrategy: {column: ticket, keyGeneratorName: tickets}
        shardingAlgorithms:
          databases: {type: NIVIS, props: {generator: sales, sharding-count: 2, divisor: 3}}
          tables: {type: NIVIS, props: {generator: sales, sharding-count: 3}}
        keyGenerators:
          tickets: {type: NIVIS, props: {generator: segment}}
      """;

  private final App app =
      new App().keys("nivis.generators.sales.kind=gene", "nivis.generators.sales.shards=6");

  private static JdbcTemplate sql(String url) {
    return new JdbcTemplate(new DriverManagerDataSource(url, "sa", ""));
  }

  @Test
  void aSaleIsFoundInOneTableByItsIdOrItsUser(@TempDir Path folder) throws IOException {
    List<String> urls = shard(folder);
    assertThat(app.refusal()).contains("routes or shards", "set nivis.store to");
    app.keys("nivis.store=" + app.url, "nivis.id-columns.sales=sale.id");
    findEachSale(urls);
  }

  @Test
  void soItIsWithBorrowedGrants(@TempDir Path folder) throws IOException {
    try (Lender lender = App.shopLender(folder, "sales.shards = 6")) {
      app.on(lender);
      findEachSale(shard(folder));
    }
  }

  /** Makes two databases of three tables the application's, and returns their URLs. */
  private List<String> shard(Path folder) throws IOException {
    String options = ";MODE=MySQL;DATABASE_TO_UPPER=false";
    List<String> urls = List.of(App.database() + options, App.database() + options);
    for (int shard = 0; shard < 6; shard++) {
      sql(urls.get(shard / 3))
          .execute(
              "CREATE TABLE sale_"
                  + shard % 3
                  + " (id BIGINT PRIMARY KEY, user_id BIGINT, ticket BIGINT)");
    }
    Path rules = Files.writeString(folder.resolve("rules.yaml"), RULES.formatted(urls.toArray()));
    app.keys(
        "spring.datasource.driver-class-name=org.apache.shardingsphere.driver.ShardingSphereDriver",
        "spring.datasource.url=jdbc:shardingsphere:absolutepath:" + rules);
    return urls;
  }

  private void findEachSale(List<String> urls) {
    try (ConfigurableApplicationContext context = app.start()) {
      Gene gene = context.getBean(Nivis.class).gene("sales");
      JdbcTemplate sharded = context.getBean(JdbcTemplate.class);
      long[] ids = new long[6];
      for (int shard = 0; shard < 6; shard++) {
        ids[shard] = gene.nextId(600 + shard);
        sharded.update("INSERT INTO sale (id, user_id) VALUES (?, ?)", ids[shard], 600 + shard);
        assertThat(
                sql(urls.get(shard / 3))
                    .queryForList("SELECT ticket FROM sale_" + shard % 3, Long.class))
            .containsExactly(shard + 1L);
      }
      assertThat(
              sharded.queryForList(
                  "SELECT ticket FROM sale WHERE id > 0 ORDER BY ticket", Long.class))
          .hasSize(6);
      assertThat(
              sharded.queryForList(
                  "SELECT ticket FROM sale WHERE user_id IN (600, 604) ORDER BY ticket",
                  Long.class))
          .containsExactly(1L, 5L);
      assertThat(
              sharded.queryForList(
                  "SELECT ticket FROM sale WHERE id = ? AND user_id = 601", ids[5]))
          .isEmpty();
      for (int otherUser : new int[] {602, 604, 605}) {
        assertThat(
                App.messages(
                    () ->
                        sharded.update(
                            "INSERT INTO sale (id, user_id) VALUES (?, ?)",
                            gene.nextId(601),
                            otherUser)))
            .contains("multiple data nodes");
      }

      // With the other five tables gone, a query that looked into any of them would fail.
      for (int shard : new int[] {0, 1, 2, 3, 5}) {
        sql(urls.get(shard / 3)).execute("DROP TABLE sale_" + shard % 3);
      }
      assertThat(
              sharded.queryForObject("SELECT user_id FROM sale WHERE id = ?", Long.class, ids[4]))
          .isEqualTo(604);
      assertThat(
              sharded.queryForObject(
                  "SELECT user_id FROM sale WHERE id = ?", Long.class, "" + ids[4]))
          .isEqualTo(604);
      assertThat(sharded.queryForObject("SELECT id FROM sale WHERE user_id = 604", Long.class))
          .isEqualTo(ids[4]);
      assertThat(App.messages(() -> sharded.queryForList("SELECT id FROM sale")))
          .contains("not found");
    }
  }

  private static String refusal(Map<String, ?> props) {
    return App.messages(
        () -> {
          Properties properties = new Properties();
          properties.putAll(props);
          NivisShardingAlgorithm algorithm = new NivisShardingAlgorithm();
          algorithm.init(properties);
          algorithm.doSharding(
              List.of("t0", "t1", "t2"),
              new ComplexKeysShardingValue<Comparable<?>>(
                  "t", Map.of("id", List.of(7L)), Map.of()));
        });
  }

  @Test
  void rulesThatWouldLoseRowsAreRefused() {
    ConfigurableApplicationContext context = app.start();
    try (context) {
      assertThat(refusal(Map.of("generator", "sales", "sharding-count", 3))).isEmpty();
      assertThat(refusal(Map.of("generator", "gene", "sharding-count", 3)))
          .contains("a generator with shards = 3");
      assertThat(refusal(Map.of("generator", "sales", "sharding-count", 2)))
          .contains("would never choose t2");
      assertThat(refusal(Map.of("generator", "snowflake", "sharding-count", 3)))
          .contains("needs a gene");
      assertThat(refusal(Map.of("generator", "sales", "sharding-count", 0)))
          .contains("use a whole number from 1");
      assertThat(refusal(Map.of("generator", "sales")))
          .contains("needs the property `sharding-count`");
      assertThat(refusal(Map.of("generator", "sales", "count", 3)))
          .contains("has no property `count`");
    }
  }
}
