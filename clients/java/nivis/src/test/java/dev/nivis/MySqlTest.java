package dev.nivis;

import static dev.nivis.Checks.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

class MySqlTest extends MySqlConformance {
  @Override
  Server start() throws Exception {
    assumeTrue(System.getenv("NIVIS_TEST_MYSQL") != null, "NIVIS_TEST_MYSQL names no folder");
    return new Server(Server.Product.MYSQL);
  }

  @Test
  void anIdleConnectionThatTheServerClosedIsReplacedOverTls() throws InterruptedException {
    String url = site.url.replace("DISABLED", "REQUIRED") + "&sessionVariables=wait_timeout=1";
    DataSource impatient = new DriverManagerDataSource(url, "ids", Server.PASSWORD);
    Segment ids =
        site.open(Nivis.builder().dataSource(impatient).generator("ids", STRICT)).segment("ids");
    assertEquals(1, ids.nextId());
    String open = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'ids'";
    eventually(() -> assertEquals(0, admin().queryForObject(open, Long.class)));
    assertEquals(2, ids.nextId());
  }
}
