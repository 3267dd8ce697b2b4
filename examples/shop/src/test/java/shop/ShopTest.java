package shop;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.jdbc.core.JdbcTemplate;
import support.MariaDb;
import support.Program;

/** Two instances with one configuration, on one MariaDB for the orders and another for nivis. */
class ShopTest {
  private static final String ORDERS =
      "(SELECT * FROM orders_0 UNION ALL SELECT * FROM orders_1"
          + " UNION ALL SELECT * FROM orders_2 UNION ALL SELECT * FROM orders_3) AS orders";

  private static MariaDb store;
  private static MariaDb database;
  private static JdbcTemplate sql;
  private static Map<String, String> configuration;
  private static Instance steady;
  private static Instance troubled;

  @BeforeAll
  static void start(@TempDir Path folder) throws Exception {
    store = new MariaDb(folder.resolve("ids"));
    database = new MariaDb(folder.resolve("shop"));
    sql = database.sql("shop");
    configuration =
        Map.of(
            "NIVIS_STORE", store.create("ids"),
            "NIVIS_USERNAME", "root",
            "SHOP_DB_URL", database.create("shop"),
            "SHOP_DB_USER", "root",
            "SHOP_SHOW_SQL", "false");
    steady = new Instance("steady", configuration, 0);
    troubled = new Instance("killed", configuration, 0);
    steady.ready();
    troubled.ready();
  }

  @AfterAll
  static void stop() {
    steady.kill();
    troubled.kill();
    store.kill();
    database.kill();
  }

  @Test
  void aLookUpByOrderOrByUserTouchesOneTable() throws Exception {
    Set<String> seen = new HashSet<>();
    for (int round = 0; seen.size() < 4; round++) {
      assertThat(round).as("users, before each table had one").isLessThan(100);
      long user = steady.call("POST", "/users?name=Li").get("id").asLong();
      JsonNode order = steady.call("POST", "/users/" + user + "/orders?cents=990");
      String table = "orders_" + user % 4;
      if (seen.add(table)) {
        assertThat(
                tablesRead(
                    () ->
                        assertThat(troubled.call("GET", "/orders/" + order.get("id").asText()))
                            .isEqualTo(order)))
            .containsExactly(table);
        assertThat(
                tablesRead(
                    () ->
                        assertThat(troubled.call("GET", "/users/" + user + "/orders"))
                            .containsExactly(order)))
            .containsExactly(table);
      }
    }
  }

  /** The tables of orders in the statements that reach MariaDB, by the server's own log. */
  private static List<String> tablesRead(Callable<?> request) throws Exception {
    sql.execute("TRUNCATE mysql.general_log");
    sql.execute("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON");
    request.call();
    sql.execute("SET GLOBAL general_log = OFF");
    String statements =
        sql.queryForList("SELECT argument FROM mysql.general_log", String.class).toString();
    return Pattern.compile("orders_\\d")
        .matcher(statements)
        .results()
        .map(MatchResult::group)
        .toList();
  }

  @Test
  void idsAreTextInJsonAndAnOrderHasOneInvoice() throws Exception {
    String user = steady.call("POST", "/users?name=Li").get("id").textValue();
    JsonNode order = steady.call("POST", "/users/" + user + "/orders?cents=990");
    assertThat(order.get("userId").textValue()).isEqualTo(user).hasSize(19);
    assertThat(order.get("cents").intValue()).isEqualTo(990);
    assertThat(order.get("orderNumber").textValue()).matches("SO-\\d{8}-\\d{6}-\\d{6}");

    String path = "/orders/" + order.get("id").textValue() + "/invoice";
    JsonNode invoice = steady.call("POST", path);
    assertThat(invoice.get("invoiceNumber").textValue()).matches("INV-\\d{8}-\\d{6}");
    assertThat(troubled.call("POST", path)).isEqualTo(invoice);
  }

  @Test
  void badRequestsAreRefused() throws Exception {
    for (String path :
        List.of(
            "/users?name=", "/users/1/orders?cents=0", "/orders/-1/invoice", "/orders/x/invoice")) {
      assertThat(steady.send("POST", path).statusCode()).as(path).isEqualTo(400);
    }
    for (String path : List.of("/users/1/orders?cents=990", "/orders/1/invoice")) {
      assertThat(steady.send("POST", path).statusCode()).as(path).isEqualTo(404);
    }
  }

  @Test
  void nothingRepeatsThroughAKillAClockSetBackAndAnOutage() throws Exception {
    Shopper first = new Shopper(steady);
    Shopper beforeKill = new Shopper(troubled);
    first.carryOn();
    beforeKill.carryOn();

    // It is killed while it takes orders. Only the request that the kill cuts off may fail.
    beforeKill.billing.stop();
    troubled.kill();
    assertThat(beforeKill.buying.failure()).isInstanceOf(IOException.class);

    // It returns with its clock set back, by less than the minute that would stop it starting.
    troubled = new Instance("restarted", configuration, 45);
    assertThat(troubled.ready().secondsBehind()).isGreaterThan(25);
    Shopper second = new Shopper(troubled);
    second.carryOn();

    // Then its clock steps back again while it runs.
    troubled.setClockBehind(90);
    Program.await("the clock to step back", () -> troubled.secondsBehind() > 80);
    second.carryOn();

    List<Shopper> shoppers = List.of(first, beforeKill, second);
    assertThat(shoppers).allSatisfy(shopper -> assertThat(shopper.deferred).isEmpty());
    store.kill();
    Thread.sleep(Duration.ofMinutes(1).toMillis());
    // By now the clock has passed the end of the steady instance's window, and orders still go on.
    first.buying.awaitMore(10);
    second.buying.awaitMore(10);
    assertThat(List.of(steady.state(), troubled.state())).containsOnly("degraded");
    assertThat(first.deferred).isNotEmpty();
    assertThat(second.deferred).isNotEmpty();

    store.start();
    for (Shopper shopper : List.of(first, second)) {
      shopper.carryOn();
      shopper.billing.stop();
      shopper.buying.stop();
      for (long order : shopper.deferred) {
        steady.call("POST", "/orders/" + order + "/invoice");
      }
    }
    Program.await(
        "both to recover",
        () -> steady.state().equals("ready") && troubled.state().equals("ready"));
    audit(shoppers);
  }

  /** A key is unique only within its own table, so this looks across all four. */
  private static void audit(List<Shopper> shoppers) {
    List<Long> users = sql.queryForList("SELECT id FROM users", Long.class);
    List<Long> orders = sql.queryForList("SELECT id FROM " + ORDERS, Long.class);
    List<String> numbers = sql.queryForList("SELECT order_number FROM " + ORDERS, String.class);
    List<Long> invoiced = sql.queryForList("SELECT order_id FROM invoices", Long.class);
    List<Long> snowflakes = new ArrayList<>(users);
    snowflakes.addAll(sql.queryForList("SELECT id FROM invoices", Long.class));
    assertThat(List.<List<?>>of(snowflakes, orders, numbers))
        .allSatisfy(column -> assertThat(column).doesNotHaveDuplicates());

    for (Shopper shopper : shoppers) {
      assertThat(users).containsAll(shopper.users);
      assertThat(orders).containsAll(shopper.orders);
      assertThat(numbers).containsAll(shopper.orderNumbers);
      assertThat(invoiced).containsAll(shopper.invoiced).containsAll(shopper.deferred);
      assertThat(shopper.users).isSorted();
      assertThat(shopper.orders).isSorted();
    }
    System.out.printf(
        "%d users, %d orders and %d invoices, of which %d waited for the store%n",
        users.size(),
        orders.size(),
        invoiced.size(),
        shoppers.stream().mapToInt(shopper -> shopper.deferred.size()).sum());
  }
}
