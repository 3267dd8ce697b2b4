package dev.nivis;

import static dev.nivis.Checks.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A real database server on a free loopback port, in a folder of its own. */
final class Server implements AutoCloseable {
  enum Product {
    MARIADB,
    MYSQL,
    POSTGRESQL
  }

  static final String PASSWORD = "p@ss:/#";

  private static final boolean IS_ROOT = "root".equals(System.getProperty("user.name"));

  final Product product;
  private final Path folder;
  private final int port;
  private final Process process;
  private final Thread reaper = new Thread(this::stop);
  private int databases;

  Server(Product product, String... options) throws IOException, InterruptedException {
    this.product = product;
    folder = Files.createTempDirectory("nivis-");
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      port = free.getLocalPort();
    }
    List<String> command = isPostgres() ? installPostgres() : installMySql();
    Collections.addAll(command, options);
    process = launch(command);
    Runtime.getRuntime().addShutdownHook(reaper);
    eventually(() -> admin().execute("SELECT 1"));
    admin()
        .execute(
            isPostgres()
                ? "CREATE ROLE ids LOGIN PASSWORD '" + PASSWORD + "'"
                : "CREATE USER ids IDENTIFIED BY '" + PASSWORD + "'");
  }

  boolean isPostgres() {
    return product == Product.POSTGRESQL;
  }

  private List<String> installMySql() throws IOException, InterruptedException {
    String options =
        "--no-defaults --innodb-buffer-pool-size=32M --innodb-log-file-size=8M"
            + " --innodb-use-native-aio=OFF --performance-schema=OFF"
            + (IS_ROOT ? " --user=root" : "");
    List<String> places =
        Arrays.asList("--datadir=" + folder.resolve("data"), "--tmpdir=" + folder);
    String server = program("mariadbd");
    if (product == Product.MYSQL) {
      server = System.getenv("NIVIS_TEST_MYSQL") + "/mysqld";
      run(command(server, options + " --initialize-insecure", places));
      options += " --mysqlx=OFF";
    } else {
      run(
          command(
              program("mariadb-install-db"),
              options + " --auth-root-authentication-method=normal --skip-test-db",
              places));
    }
    List<String> command =
        command(server, options + " --bind-address=127.0.0.1 --port=" + port, places);
    command.add("--socket=" + folder.resolve("socket"));
    return command;
  }

  private List<String> installPostgres() throws IOException, InterruptedException {
    // PostgreSQL refuses to run as root.
    List<String> user =
        IS_ROOT
            ? Arrays.asList("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
            : Collections.emptyList();
    if (IS_ROOT) {
      Files.setAttribute(folder, "unix:uid", 65534);
    }
    List<String> install =
        command(
            program("initdb"),
            "--no-sync -D data -U postgres -E UTF8 --no-locale -A trust",
            Collections.emptyList());
    install.addAll(0, user);
    run(install);
    String options =
        "-D data -h 127.0.0.1 -p "
            + port
            + " -c shared_buffers=16MB -c dynamic_shared_memory_type=mmap";
    List<String> command =
        command(program("postgres"), options, Arrays.asList("-k", folder.toString()));
    command.addAll(0, user);
    return command;
  }

  private static List<String> command(String program, String options, List<String> more) {
    List<String> command = new ArrayList<>(Arrays.asList(options.split(" ")));
    command.add(0, program);
    command.addAll(more);
    return command;
  }

  /** Debian keeps servers off the PATH. */
  private static String program(String name) {
    File[] versions = new File("/usr/lib/postgresql").listFiles();
    Stream<File> postgres =
        Arrays.stream(versions == null ? new File[0] : versions)
            .map(version -> new File(version, "bin"));
    Stream<File> folders =
        Stream.concat(postgres.sorted(Comparator.reverseOrder()), Stream.of(new File("/usr/sbin")));
    return folders
        .map(bin -> new File(bin, name))
        .filter(File::canExecute)
        .map(File::getPath)
        .findFirst()
        .orElse(name);
  }

  private Process launch(List<String> command) throws IOException {
    ProcessBuilder builder = new ProcessBuilder(command).directory(folder.toFile());
    return builder.redirectErrorStream(true).redirectOutput(folder.resolve("log").toFile()).start();
  }

  private void run(List<String> command) throws IOException, InterruptedException {
    assertEquals(
        0, launch(command).waitFor(), new String(Files.readAllBytes(folder.resolve("log")), UTF_8));
  }

  String url(int throughPort, String database) {
    String options =
        product == Product.MYSQL ? "?sslMode=DISABLED&allowPublicKeyRetrieval=true" : "";
    return "jdbc:"
        + product.name().toLowerCase(Locale.ROOT)
        + "://127.0.0.1:"
        + throughPort
        + "/"
        + database
        + options;
  }

  int port() {
    return port;
  }

  JdbcTemplate admin() {
    return admin(isPostgres() ? "postgres" : "");
  }

  JdbcTemplate admin(String database) {
    return new JdbcTemplate(
        new DriverManagerDataSource(url(port, database), isPostgres() ? "postgres" : "root", ""));
  }

  /** A new database, in which the account {@code ids} may do anything. */
  synchronized Site site() {
    String name = "ids" + ++databases;
    admin().execute("CREATE DATABASE " + name + (isPostgres() ? " OWNER ids" : ""));
    if (!isPostgres()) {
      admin().execute("GRANT ALL ON " + name + ".* TO ids");
    }
    return new Site(url(port, name), "ids", PASSWORD);
  }

  static String database(Site site) {
    return site.url.replaceFirst("\\?.*", "").replaceFirst(".*/", "");
  }

  /** The URL by which the nivis program reaches a site. */
  String storeUrl(Site site) {
    return (isPostgres() ? "postgres" : "mysql")
        + "://ids:p%40ss%3A%2F%23@127.0.0.1:"
        + port
        + "/"
        + database(site)
        + "?sslmode=disable";
  }

  @Override
  public void close() {
    Runtime.getRuntime().removeShutdownHook(reaper);
    stop();
  }

  private void stop() {
    try {
      if (isPostgres()) {
        // Killing only the first process would leave its children behind.
        String pid = Files.readAllLines(folder.resolve("data/postmaster.pid")).get(0);
        new ProcessBuilder("sh", "-c", "kill -QUIT \"$0\"", pid).start().waitFor();
      } else {
        process.destroyForcibly();
      }
      process.waitFor();
      try (Stream<Path> files = Files.walk(folder)) {
        files.sorted(Comparator.reverseOrder()).forEach(file -> file.toFile().delete());
      }
    } catch (IOException | InterruptedException e) {
      throw new AssertionError(e);
    }
  }
}
