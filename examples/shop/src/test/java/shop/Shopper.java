package shop;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import support.Program;
import support.Writer;

/** Keeps registering, ordering and asking for invoices at one instance, and notes what it got. */
final class Shopper {
  final List<Long> users = new CopyOnWriteArrayList<>();
  final List<Long> orders = new CopyOnWriteArrayList<>();
  final List<String> orderNumbers = new CopyOnWriteArrayList<>();

  /** The orders whose invoice was made, and those whose invoice was refused with status 503. */
  final List<Long> invoiced = new CopyOnWriteArrayList<>();

  final List<Long> deferred = new CopyOnWriteArrayList<>();

  final Writer buying;
  final Writer billing;

  Shopper(Instance shop) throws Exception {
    buy(shop);
    buying = new Writer(() -> buy(shop));
    billing = new Writer(() -> bill(shop));
  }

  private void buy(Instance shop) throws Exception {
    long user = shop.call("POST", "/users?name=Li").get("id").asLong();
    users.add(user);
    JsonNode order = shop.call("POST", "/users/" + user + "/orders?cents=990");
    orderNumbers.add(order.get("orderNumber").asText());
    orders.add(order.get("id").asLong());
  }

  private void bill(Instance shop) throws Exception {
    long order = orders.get(orders.size() - 1);
    if (invoiced.contains(order) || deferred.contains(order)) {
      return;
    }
    int status = shop.send("POST", "/orders/" + order + "/invoice").statusCode();
    switch (status) {
      case 200 -> invoiced.add(order);
      case 503 -> deferred.add(order);
      default -> throw new AssertionError("the invoice of " + order + " got status " + status);
    }
  }

  /** Waits for more orders and invoices. */
  void carryOn() throws Exception {
    buying.awaitMore(20);
    int goal = invoiced.size() + 3;
    Program.await(
        "more invoices",
        () -> {
          // Each count throws the failure that ended its writer.
          buying.count();
          billing.count();
          return invoiced.size() >= goal;
        });
  }
}
