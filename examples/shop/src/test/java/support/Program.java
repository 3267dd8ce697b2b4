package support;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.Callable;

/** A child process that writes to a log, and does not outlive the tests. */
public final class Program {
  private static final Duration PATIENCE = Duration.ofMinutes(8);

  private final Process process;
  private final Path log;

  public Program(ProcessBuilder builder, Path log) throws IOException {
    this.log = log;
    Files.createDirectories(log.getParent());
    process = builder.redirectErrorStream(true).redirectOutput(log.toFile()).start();
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
  }

  public static int freePort() throws IOException {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  /** Polls until the condition holds. The limit only ends a test that would otherwise hang. */
  public static void await(String what, Callable<Boolean> condition) throws Exception {
    long began = System.nanoTime();
    while (!condition.call()) {
      if (System.nanoTime() - began > PATIENCE.toNanos()) {
        throw new AssertionError("waited " + PATIENCE + " for " + what);
      }
      Thread.sleep(100);
    }
  }

  /** Waits until the log holds {@code text}. If the program ends first, it fails with the log. */
  public void awaitOutput(String text) throws Exception {
    await(
        text + " in " + log,
        () -> {
          boolean isAlive = process.isAlive();
          boolean isThere = output().contains(text);
          if (!isThere && !isAlive) {
            throw new AssertionError("the program ended:\n" + output());
          }
          return isThere;
        });
  }

  public void awaitSuccess() throws Exception {
    if (process.waitFor() != 0) {
      throw new AssertionError("the program failed:\n" + output());
    }
  }

  public String output() throws IOException {
    return Files.readString(log, ISO_8859_1);
  }

  /** Ends it with SIGKILL, so that it saves and releases nothing. */
  public void kill() {
    process.destroyForcibly().onExit().join();
  }
}
