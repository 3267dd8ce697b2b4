package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.catchThrowable;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.read.ListAppender;
import dev.nivis.Lender;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import org.slf4j.LoggerFactory;
import org.springframework.boot.autoconfigure.AutoConfigurationImportFilter;
import org.springframework.boot.autoconfigure.AutoConfigurationMetadata;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.EnvironmentAware;
import org.springframework.core.env.Environment;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/**
 * A Spring Boot application on a database of its own, which outlives each start. It finds the
 * starter as any application does. To start quickly, it keeps only the auto-configurations that a
 * test asks for, by a pattern that fits their names in every generation of Spring Boot.
 */
public final class App implements AutoConfigurationImportFilter, EnvironmentAware {

  @EnableAutoConfiguration
  static class Main {}

  public final String url = database();
  private final List<String> keys = new ArrayList<>();
  private final List<Class<?>> sources = new ArrayList<>();
  private final ListAppender<ILoggingEvent> log = new ListAppender<>();
  private String kept = "Nivis|DataSource|DataSourceTransactionManager|JdbcTemplate|Transaction";

  public App() {
    keys("spring.datasource.url=" + url, "nivis.allow-lossy-store=true");
  }

  public static String database() {
    return "jdbc:h2:mem:" + UUID.randomUUID() + ";DB_CLOSE_DELAY=-1";
  }

  public App with(String autoConfigurations) {
    kept += "|" + autoConfigurations;
    return this;
  }

  public App with(Class<?>... configurations) {
    Collections.addAll(sources, configurations);
    return this;
  }

  public App withTables() {
    return with("SqlInitialization|DataSourceInitialization")
        .keys(
            "spring.sql.init.mode=always", "spring.sql.init.schema-locations=classpath:tables.sql");
  }

  /** Adds a gene, an order number and a strict serial. */
  public App withShop() {
    return keys(
        "nivis.generators.sales.kind=gene",
        "nivis.generators.numbers.kind=order",
        "nivis.generators.invoices.kind=serial",
        "nivis.generators.invoices.pattern={key}-{seq:3}");
  }

  /** A server with the generators of {@link #withShop}, and with any further lines. */
  public static Lender shopLender(Path folder, String... more) throws IOException {
    return new Lender(
        folder,
        "[generators]",
        "sales.kind = 'gene'",
        "numbers.kind = 'order'",
        "invoices = { kind = 'serial', pattern = '{key}-{seq:3}' }",
        String.join("\n", more));
  }

  /** Borrows from a server, in place of all that was said about nivis so far. */
  public App on(Lender lender) {
    keys.removeIf(key -> key.startsWith("nivis."));
    return keys("nivis.servers=" + lender.url());
  }

  public App without(String autoConfiguration) {
    kept = kept.replace("|" + autoConfiguration + "|", "|");
    return this;
  }

  /** A later key replaces an earlier one. */
  public App keys(String... more) {
    Collections.addAll(keys, more);
    return this;
  }

  public ConfigurableApplicationContext start() {
    return new SpringApplicationBuilder(sources.toArray(new Class<?>[0]))
        .sources(Main.class)
        .properties(keys.toArray(new String[0]))
        .properties(
            "spring.main.banner-mode=off", "spring.main.web-application-type=none", "kept=" + kept)
        .initializers(context -> listen())
        .registerShutdownHook(false)
        .run();
  }

  private void listen() {
    Logger logger = (Logger) LoggerFactory.getLogger("dev.nivis");
    logger.detachAndStopAllAppenders();
    log.start();
    logger.addAppender(log);
  }

  public String log() {
    return log.list.stream()
        .map(ILoggingEvent::getFormattedMessage)
        .collect(Collectors.joining("\n"));
  }

  /** Why it does not start, or "" if it does. */
  public String refusal() {
    return messages(() -> start().close());
  }

  /** The messages of what {@code work} throws, and of its causes. */
  public static String messages(Runnable work) {
    StringBuilder text = new StringBuilder();
    for (Throwable each = catchThrowable(work::run); each != null; each = each.getCause()) {
      text.append(each).append('\n');
    }
    return text.toString();
  }

  /** Calls on an object whose class differs between the generations of Spring Boot. */
  public static Object ask(Object object, String expression) {
    return new SpelExpressionParser().parseExpression(expression).getValue(object);
  }

  @Override
  public void setEnvironment(Environment environment) {
    kept = environment.getProperty("kept");
  }

  @Override
  public boolean[] match(String[] candidates, AutoConfigurationMetadata metadata) {
    boolean[] matches = new boolean[candidates.length];
    for (int at = 0; at < matches.length; at++) {
      // The filter is also asked about the classes that an auto-configuration imports.
      String name = String.valueOf(candidates[at]);
      matches[at] =
          !name.endsWith("AutoConfiguration")
              || name.matches(".*\\.(" + kept + ")AutoConfiguration");
    }
    return matches;
  }
}
