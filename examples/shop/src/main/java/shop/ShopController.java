package shop;

import static org.springframework.http.HttpStatus.BAD_REQUEST;
import static org.springframework.http.HttpStatus.NOT_FOUND;

import dev.nivis.NivisException;
import java.util.List;
import org.slf4j.LoggerFactory;
import org.springframework.http.ProblemDetail;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** The shop's routes. None of them asks for an ID: each insert fills in those of its entity. */
@RestController
class ShopController {
  private final User.Table users;
  private final Order.Table orders;
  private final Invoice.Table invoices;

  ShopController(User.Table users, Order.Table orders, Invoice.Table invoices) {
    this.users = users;
    this.orders = orders;
    this.invoices = invoices;
  }

  @PostMapping("/users")
  User register(@RequestParam String name) {
    require(!name.isBlank() && name.length() <= 100, "name must have 1 to 100 characters");
    User user = new User();
    user.name = name;
    users.insert(user); // sets user.id
    return user;
  }

  @PostMapping("/users/{userId}/orders")
  Order place(@PathVariable long userId, @RequestParam long cents) {
    require(cents > 0, "cents must be 1 or more");
    Order order = new Order();
    order.userId = found(users.selectById(userId)).id;
    order.cents = cents;
    orders.insert(order); // sets order.id and order.orderNumber
    return order;
  }

  @GetMapping("/users/{userId}/orders")
  List<Order> ordersOf(@PathVariable long userId) {
    require(userId >= 0, "an ID cannot be negative");
    return orders.latestOf(userId);
  }

  @GetMapping("/orders/{id}")
  Order order(@PathVariable long id) {
    require(id >= 0, "an ID cannot be negative");
    return found(orders.selectById(id));
  }

  /** A repeated request gets the same invoice, so a client may try again after any failure. */
  @PostMapping("/orders/{id}/invoice")
  Invoice invoice(@PathVariable long id) {
    Invoice invoice = invoices.of(order(id).id);
    if (invoice == null) {
      invoice = new Invoice();
      invoice.orderId = id;
      invoices.insert(invoice); // sets invoice.id and invoice.invoiceNumber
    }
    return invoice;
  }

  @ExceptionHandler
  ProblemDetail noId(NivisException failure) {
    LoggerFactory.getLogger(Shop.class).warn("No ID: {}", failure.getMessage());
    return ProblemDetail.forStatus(failure.isRetryable() ? 503 : 500);
  }

  @ExceptionHandler
  ProblemDetail refused(ResponseStatusException refusal) {
    return refusal.getBody();
  }

  private static void require(boolean isValid, String rule) {
    if (!isValid) {
      throw new ResponseStatusException(BAD_REQUEST, rule);
    }
  }

  private static <T> T found(T row) {
    if (row == null) {
      throw new ResponseStatusException(NOT_FOUND);
    }
    return row;
  }
}
