package migration;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.autoconfigure.MybatisPlusAutoConfiguration;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import dev.nivis.spring.NivisAutoConfiguration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import org.mybatis.spring.annotation.MapperScan;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.jdbc.DataSourceAutoConfiguration;
import org.springframework.boot.autoconfigure.jdbc.JdbcTemplateAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import support.Writer;

/** One running copy of a payment service, as a Spring application with its own pool. */
final class Pod {
  /** The IDs of the rows that it has inserted. */
  final List<Long> ids = new CopyOnWriteArrayList<>();

  final ConfigurableApplicationContext context;
  private Writer writer;

  /** Starts it. An argument is a key with its value, or one of the manual's files of keys. */
  Pod(List<Class<?>> parts, String url, String... settings) {
    List<String> arguments =
        new ArrayList<>(
            List.of(
                "--spring.datasource.url=" + url,
                "--spring.datasource.username=root",
                "--spring.datasource.hikari.maximum-pool-size=2",
                "--spring.main.web-application-type=none",
                "--spring.main.banner-mode=off",
                "--mybatis-plus.global-config.banner=false"));
    // Naming the locations also leaves out the shop's application.yaml.
    StringBuilder files =
        new StringBuilder("--spring.config.location=optional:classpath:none.properties");
    for (String setting : settings) {
      if (setting.contains("=")) {
        arguments.add("--" + setting);
      } else {
        files.append(",classpath:migration/").append(setting);
      }
    }
    arguments.add(files.toString());
    context =
        SpringApplication.run(parts.toArray(Class<?>[]::new), arguments.toArray(String[]::new));
  }

  /** Starts inserting rows, and waits for the first ones. {@code insert} returns a row's ID. */
  Pod keepWriting(Function<Pod, Long> insert) throws Exception {
    writer = new Writer(() -> ids.add(insert.apply(this)));
    return carryOn();
  }

  Pod carryOn() throws Exception {
    writer.awaitMore(8);
    return this;
  }

  /** Fails if any of its inserts did. */
  void stop() throws Exception {
    try (context) {
      if (writer != null) {
        writer.stop();
      }
    }
  }

  long insert(long id) {
    context
        .getBean(JdbcTemplate.class)
        .update("INSERT INTO payment (id, cents) VALUES (?, 990)", id);
    return id;
  }

  long insertEntity() {
    Payment payment = new Payment();
    context.getBean(Payments.class).insert(payment);
    return payment.id;
  }

  public static class Payment {
    @TableId(type = IdType.ASSIGN_ID)
    public Long id;

    public long cents = 990;
  }

  public interface Payments extends BaseMapper<Payment> {}

  @ImportAutoConfiguration({DataSourceAutoConfiguration.class, JdbcTemplateAutoConfiguration.class})
  static class Jdbc {}

  @ImportAutoConfiguration(MybatisPlusAutoConfiguration.class)
  @MapperScan(basePackageClasses = Pod.class, markerInterface = BaseMapper.class)
  static class MyBatisPlus {}

  /** What the starter's dependency adds. Old pods lack it. */
  @ImportAutoConfiguration(NivisAutoConfiguration.class)
  static class Starter {}
}
