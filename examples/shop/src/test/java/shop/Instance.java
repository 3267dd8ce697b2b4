package shop;

import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.time.format.DateTimeFormatter.RFC_1123_DATE_TIME;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.regex.Pattern;
import support.Program;

/** The shop in a process of its own, whose wall clock libfaketime can set back. */
final class Instance {
  private static final HttpClient HTTP =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  private static final ObjectMapper JSON = new ObjectMapper();

  private final Path clock;
  private final Program program;
  private String address;

  /** Begins to start it. Its log is {@code target/logs/NAME.log}. */
  Instance(String name, Map<String, String> configuration, int secondsBehind) throws IOException {
    Path logs = Files.createDirectories(Path.of("target/logs").toAbsolutePath());
    clock = logs.resolve(name + ".clock");
    setClockBehind(secondsBehind);
    ProcessBuilder java =
        new ProcessBuilder(
            System.getProperty("java.home") + "/bin/java",
            "-Xmx384m",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-cp",
            "target/classes:" + Files.readString(Path.of("target/classpath")),
            "shop.Shop",
            "--server.port=0");
    java.environment().putAll(configuration);
    java.environment()
        .putAll(
            Map.of(
                "LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1",
                "FAKETIME_TIMESTAMP_FILE", clock.toString(),
                "FAKETIME_CACHE_DURATION", "1",
                // The monotonic clock stays true, as it does when an operator or NTP sets the time.
                "FAKETIME_DONT_FAKE_MONOTONIC", "1",
                "FAKETIME_FORCE_MONOTONIC_FIX", "0"));
    program = new Program(java, logs.resolve(name + ".log"));
  }

  Instance ready() throws Exception {
    program.awaitOutput("Started Shop");
    address =
        "http://127.0.0.1:"
            + Pattern.compile("started on port (\\d+)")
                .matcher(program.output())
                .results()
                .findFirst()
                .orElseThrow()
                .group(1);
    return this;
  }

  void setClockBehind(int seconds) throws IOException {
    Path next = Files.writeString(Path.of(clock + ".next"), "-" + seconds + "\n");
    Files.move(next, clock, ATOMIC_MOVE);
  }

  /** How many seconds its clock is behind at least, by the Date header of a reply. */
  long secondsBehind() throws Exception {
    Instant asked = Instant.now();
    String date = send("GET", "/orders/0").headers().firstValue("Date").orElseThrow();
    return Duration.between(RFC_1123_DATE_TIME.parse(date, Instant::from), asked).toSeconds();
  }

  HttpResponse<String> send(String method, String path) throws IOException, InterruptedException {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create(address + path))
            .method(method, HttpRequest.BodyPublishers.noBody())
            .timeout(Duration.ofMinutes(3))
            .build();
    return HTTP.send(request, HttpResponse.BodyHandlers.ofString());
  }

  /** The JSON of a request that must succeed. */
  JsonNode call(String method, String path) throws IOException, InterruptedException {
    HttpResponse<String> reply = send(method, path);
    assertThat(reply.statusCode()).as("%s %s: %s", method, path, reply.body()).isEqualTo(200);
    return JSON.readTree(reply.body());
  }

  String state() throws IOException, InterruptedException {
    return call("GET", "/actuator/health").at("/components/nivis/details/state").asText();
  }

  void kill() {
    program.kill();
  }
}
