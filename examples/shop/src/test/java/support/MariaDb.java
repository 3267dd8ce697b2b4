package support;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A real MariaDB on a free loopback port. Its account is root, with no password. */
public final class MariaDb {
  private final Path folder;
  private final int port = Program.freePort();
  private Program server;

  public MariaDb(Path folder) throws Exception {
    this.folder = Files.createDirectories(folder);
    launch("mariadb-install-db", "--auth-root-authentication-method=normal", "--skip-test-db")
        .awaitSuccess();
    start();
  }

  private Program launch(String program, String... options) throws Exception {
    List<String> command =
        new ArrayList<>(
            List.of(
                program,
                "--no-defaults",
                "--datadir=" + folder.resolve("data"),
                "--tmpdir=" + folder,
                "--user=" + System.getProperty("user.name"),
                "--innodb-buffer-pool-size=32M",
                "--innodb-log-file-size=8M",
                "--innodb-use-native-aio=OFF"));
    command.addAll(List.of(options));
    return new Program(new ProcessBuilder(command), folder.resolve("log"));
  }

  /** Starts it on the data and the port that it had before. */
  public void start() throws Exception {
    // Debian keeps the server off an ordinary user's PATH.
    String program =
        Files.exists(Path.of("/usr/sbin/mariadbd")) ? "/usr/sbin/mariadbd" : "mariadbd";
    server =
        launch(
            program,
            "--bind-address=127.0.0.1",
            "--port=" + port,
            "--socket=" + folder.resolve("socket"));
    server.awaitOutput("ready for connections");
  }

  public void kill() {
    server.kill();
  }

  /** Makes an empty database, and returns its URL. */
  public String create(String database) {
    sql("").execute("CREATE DATABASE " + database);
    return url(database);
  }

  public String url(String database) {
    return "jdbc:mariadb://127.0.0.1:" + port + "/" + database;
  }

  public JdbcTemplate sql(String database) {
    return new JdbcTemplate(new DriverManagerDataSource(url(database), "root", ""));
  }
}
