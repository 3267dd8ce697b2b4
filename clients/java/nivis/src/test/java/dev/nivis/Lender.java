package dev.nivis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Matcher;

/**
 * The nivis program that NIVIS_BIN names, lending on loopback from a store in a folder. The tests
 * of the frameworks share this file.
 */
public final class Lender implements AutoCloseable {
  private final Path folder;
  private Process server;
  private String address = "127.0.0.1:0";

  /** The lines go on from the {@code [server]} table of its configuration. */
  public Lender(Path folder, String... lines) throws IOException {
    assumeTrue(System.getenv("NIVIS_BIN") != null, "NIVIS_BIN names no nivis program");
    this.folder = folder;
    String config = "store = 'sqlite:ids.db'\n[server]\nlend = true\n" + String.join("\n", lines);
    Files.write(folder.resolve("nivis.toml"), config.getBytes(UTF_8));
    start();
  }

  public String url() {
    return "http://" + address;
  }

  /** Starts it, on the same port as before. */
  public void start() throws IOException {
    server = launch("server.log", System.getenv("NIVIS_BIN"), "serve", "--http", address);
    for (long end = System.nanoTime() + 60_000_000_000L; ; LockSupport.parkNanos(10_000_000)) {
      String log = read("server.log");
      Matcher port = java.util.regex.Pattern.compile("for HTTPS? on ([0-9.:]+)\\s").matcher(log);
      if (port.find()) {
        address = port.group(1);
        return;
      }
      assertTrue(server.isAlive() && System.nanoTime() - end < 0, log);
    }
  }

  /** Runs another command of the program on the same store, and returns what it prints. */
  public String nivis(String... arguments) throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(Arrays.asList(arguments));
    command.add(0, System.getenv("NIVIS_BIN"));
    assertEquals(0, launch("out", command.toArray(new String[0])).waitFor(), () -> read("out"));
    return read("out");
  }

  private Process launch(String output, String... command) throws IOException {
    ProcessBuilder builder = new ProcessBuilder(command).directory(folder.toFile());
    builder.environment().keySet().removeIf(name -> name.startsWith("NIVIS_"));
    builder.environment().put("NIVIS_CONFIG", "nivis.toml");
    return builder
        .redirectErrorStream(true)
        .redirectOutput(folder.resolve(output).toFile())
        .start();
  }

  private String read(String file) {
    try {
      return new String(Files.readAllBytes(folder.resolve(file)), UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public void kill() {
    server.destroyForcibly();
    while (server.isAlive()) {
      LockSupport.parkNanos(1_000_000);
    }
  }

  @Override
  public void close() {
    kill();
  }
}
