package dev.nivis.checks;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import com.zaxxer.hikari.HikariDataSource;
import dev.nivis.Nivis;
import dev.nivis.NivisException;
import dev.nivis.Settings;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.sql.DataSource;

/**
 * An application that the Rust fault suite can treat as it does {@code nivis serve}. It reads the
 * simple lines of {@code nivis.toml}, and answers {@code /v1/ids/NAME?count=N&key=K} on loopback.
 *
 * <p>Its clock is off by the milliseconds in the property {@code skew}, and {@code /clock?skew=MS}
 * steps it. With the property {@code recorded}, it takes its generators' settings from the store.
 */
public final class Service {
  private static final Pattern TABLE = Pattern.compile("\\[generators\\.(\\w+)]");
  private static final Pattern SETTING = Pattern.compile("(\\w+) = ['\"]?(.*?)['\"]?");

  private final SkewedClock clock = new SkewedClock();
  private final Map<String, String> kinds = new HashMap<>();
  private final Nivis nivis;

  private static final class SkewedClock extends Clock {
    volatile long skewMs = Long.getLong("skew", 0);

    @Override
    public Instant instant() {
      return Instant.ofEpochMilli(System.currentTimeMillis() + skewMs);
    }

    @Override
    public ZoneId getZone() {
      return ZoneOffset.UTC;
    }

    @Override
    public Clock withZone(ZoneId zone) {
      throw new UnsupportedOperationException();
    }
  }

  private Service() throws IOException {
    // Without a skew, the library keeps its own clock, and so its fastest path.
    Nivis.Builder builder = Nivis.builder();
    if (System.getProperty("skew") != null) {
      builder.clock(clock);
    }
    Map<String, Settings> generators = new HashMap<>();
    String name = null;
    for (String line : Files.readAllLines(Paths.get("nivis.toml"))) {
      Matcher table = TABLE.matcher(line.trim());
      Matcher setting = SETTING.matcher(line.trim());
      if (table.matches()) {
        name = table.group(1);
      } else if (setting.matches() && name == null) {
        configure(builder, setting.group(1), setting.group(2));
      } else if (setting.matches()) {
        String key = setting.group(1);
        String text = setting.group(2);
        Object value = key.equals("worker_range") ? numbers(text).collect(toList()) : text;
        generators.put(name, generators.getOrDefault(name, Settings.recorded()).set(key, value));
        if (key.equals("kind")) {
          kinds.put(name, text);
        }
      }
    }
    if (!Boolean.getBoolean("recorded")) {
      generators.forEach(builder::generator);
    }
    nivis = builder.open();
  }

  private static Stream<Integer> numbers(String text) {
    return Pattern.compile("\\D+")
        .splitAsStream(text)
        .filter(part -> !part.isEmpty())
        .map(Integer::valueOf);
  }

  private static void configure(Nivis.Builder builder, String key, String value) {
    switch (key) {
      case "store":
        builder.dataSource(pool(value));
        String table = parameters(URI.create(value)).get("table");
        if (table != null) {
          builder.table(table);
        }
        break;
      case "witness":
        builder.witness(pool(value));
        break;
      case "region":
        Integer[] region = numbers(value).toArray(Integer[]::new);
        builder.region(region[0], region[1]);
        break;
      case "timeout":
        builder.timeout(Duration.parse("PT" + value));
        break;
      default:
        throw new IllegalArgumentException("this program does not know the key " + key);
    }
  }

  /** A pool for a store URL. TLS is off, so that the suite's proxy can read the traffic. */
  private static DataSource pool(String url) {
    URI store = URI.create(url);
    String place = "://" + store.getHost() + ":" + store.getPort() + store.getPath();
    String[] account = store.getUserInfo().split(":", 2);
    HikariDataSource pool = new HikariDataSource();
    pool.setJdbcUrl(
        url.startsWith("mysql")
            ? "jdbc:mariadb" + place
            : "jdbc:postgresql" + place + "?sslmode=disable");
    pool.setUsername(account[0]);
    pool.setPassword(account[1]);
    pool.setMaximumPoolSize(2);
    return pool;
  }

  private static Map<String, String> parameters(URI uri) {
    Map<String, String> all = new HashMap<>();
    Matcher pair = Pattern.compile("(\\w+)=([^&]*)").matcher(String.valueOf(uri.getQuery()));
    while (pair.find()) {
      all.put(pair.group(1), pair.group(2));
    }
    return all;
  }

  /** A count of 1 takes the call for one ID, since that has a path of its own. */
  private Stream<?> issue(String name, int count, String key) {
    boolean isOne = count == 1;
    switch (kinds.getOrDefault(name, "segment")) {
      case "snowflake":
        return isOne
            ? Stream.of(nivis.snowflake(name).nextId())
            : boxed(nivis.snowflake(name).nextIds(count));
      case "gene":
        long user = Long.parseUnsignedLong(key);
        return isOne
            ? Stream.of(nivis.gene(name).nextId(user))
            : boxed(nivis.gene(name).nextIds(user, count));
      case "order":
        long shop = Long.parseLong(key);
        return isOne
            ? Stream.of(nivis.order(name).nextId(shop))
            : nivis.order(name).nextIds(shop, count).stream();
      case "serial":
        return isOne
            ? Stream.of(nivis.serial(name).nextId(key))
            : nivis.serial(name).nextIds(key, count).stream();
      default:
        return isOne
            ? Stream.of(nivis.segment(name).nextId())
            : boxed(nivis.segment(name).nextIds(count));
    }
  }

  private static Stream<Long> boxed(long[] ids) {
    return Arrays.stream(ids).boxed();
  }

  private void answer(HttpExchange exchange) throws IOException {
    URI uri = exchange.getRequestURI();
    Map<String, String> query = parameters(uri);
    int status = 200;
    String body;
    try {
      if (uri.getPath().equals("/clock")) {
        clock.skewMs = Long.parseLong(query.get("skew"));
        body = "{}";
      } else {
        String name = uri.getPath().substring("/v1/ids/".length());
        Stream<?> ids = issue(name, Integer.parseInt(query.get("count")), query.get("key"));
        body = ids.map(id -> "\"" + id + "\"").collect(joining(",", "{\"ids\":[", "]}"));
      }
    } catch (NivisException refusal) {
      status = refusal.isRetryable() ? 503 : 409;
      body = refusal.code() + ": " + refusal.getMessage();
    } catch (RuntimeException bug) {
      status = 500;
      body = bug.toString();
    }
    byte[] bytes = body.getBytes(UTF_8);
    exchange.sendResponseHeaders(status, bytes.length);
    exchange.getResponseBody().write(bytes);
    exchange.close();
  }

  public static void main(String[] arguments) throws IOException {
    Service service = new Service();
    Runtime.getRuntime().addShutdownHook(new Thread(service.nivis::close));
    System.setProperty("sun.net.httpserver.nodelay", "true");
    HttpServer server =
        HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext("/", service::answer);
    server.start();
    System.err.println("listening for HTTP on 127.0.0.1:" + server.getAddress().getPort());
  }
}
