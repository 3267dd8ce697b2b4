package dev.nivis.bench;

import cn.hutool.core.util.IdUtil;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import dev.nivis.Nivis;
import dev.nivis.Settings;
import java.io.PrintStream;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.LongSupplier;
import javax.sql.DataSource;
import me.ahoo.cosid.provider.IdGeneratorProvider;
import org.mariadb.jdbc.MariaDbDataSource;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;

/**
 * One process of bench/trials.py. Every millisecond until it is killed, it prints a random number
 * of IDs, up to the property {@code burst}. Even bursts would let two sequences stay out of step
 * for good. It also prints the name of each exception after a "!".
 *
 * <p>Its arguments are a library, a JDBC URL, and that library's settings as {@code key=value}.
 * Hutool and MyBatis-Plus have one setting, {@code worker}.
 */
public final class Contestant {
  /** CosId's own starter puts its generator together, so that it has all its safeguards. */
  @EnableAutoConfiguration
  static class CosIdApplication {}

  private Contestant() {}

  public static void main(String[] arguments) throws InterruptedException {
    // The libraries log to the standard output.
    PrintStream out = System.out;
    System.setOut(System.err);
    LongSupplier ids;
    try {
      List<String> settings = Arrays.asList(arguments).subList(2, arguments.length);
      ids = open(arguments[0], new MariaDbDataSource(arguments[1]), settings);
    } catch (RuntimeException | SQLException refusal) {
      out.println("!" + describe(refusal));
      System.exit(1);
      return;
    }
    int most = Integer.getInteger("burst");
    while (!out.checkError()) {
      StringBuilder lines = new StringBuilder();
      try {
        for (int left = ThreadLocalRandom.current().nextInt(most) + 1; left > 0; left--) {
          lines.append(ids.getAsLong()).append('\n');
        }
      } catch (RuntimeException refusal) {
        lines.append('!').append(describe(refusal)).append('\n');
      }
      out.print(lines);
      Thread.sleep(1);
    }
  }

  private static LongSupplier open(String library, DataSource store, List<String> settings) {
    return switch (library) {
      case "nivis" -> nivis(store, settings);
      case "CosId" -> cosId(store, settings);
      case "Hutool" ->
          (settings.isEmpty() ? IdUtil.getSnowflake() : IdUtil.getSnowflake(worker(settings), 0))
              ::nextId;
      case "MyBatis-Plus" -> {
        DefaultIdentifierGenerator ids =
            settings.isEmpty()
                ? DefaultIdentifierGenerator.getInstance()
                : new DefaultIdentifierGenerator(worker(settings), 0);
        yield () -> ids.nextId(null);
      }
      default -> throw new IllegalArgumentException("no library is named " + library);
    };
  }

  private static long worker(List<String> settings) {
    return Long.parseLong(settings.get(0).substring("worker=".length()));
  }

  private static LongSupplier nivis(DataSource store, List<String> pairs) {
    Settings settings = Settings.kind("snowflake");
    for (String pair : pairs) {
      String[] parts = pair.split("=", 2);
      settings = settings.set(parts[0], parts[1]);
    }
    return Nivis.builder().dataSource(store).generator("ids", settings).open().snowflake("ids")
        ::nextId;
  }

  private static LongSupplier cosId(DataSource store, List<String> settings) {
    return new SpringApplicationBuilder(CosIdApplication.class)
            .properties("spring.main.banner-mode=off", "logging.level.root=off")
            .properties("cosid.machine.enabled=true", "cosid.snowflake.enabled=true")
            .properties(settings.toArray(String[]::new))
            .initializers(context -> context.getBeanFactory().registerSingleton("store", store))
            .run()
            .getBean(IdGeneratorProvider.class)
            .getShare()
        ::generate;
  }

  /** The exception in one line, without those that Spring has wrapped around it. */
  private static String describe(Throwable thrown) {
    String own = thrown.getClass().getName();
    return thrown.getCause() != null && own.startsWith("org.springframework.")
        ? describe(thrown.getCause())
        : thrown.getClass().getSimpleName()
            + ": "
            + String.valueOf(thrown.getMessage()).replace('\n', ' ');
  }
}
