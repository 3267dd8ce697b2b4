package dev.nivis;

import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.quote;

import java.time.Instant;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Fetches IDs that only a server makes, such as scrambled numbers and UUIDs. Each call is one
 * request, and fails if no server answers within the timeout. Share one instance between threads.
 *
 * @see Nivis#text
 */
public final class Text {
  private final Servers servers;
  private final String name;
  private final LongAdder issued = new LongAdder();
  private volatile NivisException failure;

  Text(Servers servers, String name) {
    this.servers = servers;
    this.name = name;
  }

  /** Returns the next ID. */
  public String nextId() {
    return nextId(null);
  }

  /** Returns the next ID for {@code key}. */
  public String nextId(String key) {
    return nextIds(key, 1).get(0);
  }

  /** Returns {@code count} IDs, up to the server's {@code max_count}. */
  public List<String> nextIds(int count) {
    return nextIds(null, count);
  }

  /** Returns {@code count} IDs for {@code key}, up to the server's {@code max_count}. */
  public List<String> nextIds(String key, int count) {
    return fetch(parameter("key", key), count, id -> id);
  }

  /** One more parameter of a query, or nothing if {@code value} is null. */
  static String parameter(String name, Object value) {
    return value == null ? "" : "&" + name + "=" + Servers.encode(value.toString());
  }

  <T> List<T> fetch(String parameters, int count, Function<String, T> parser) {
    if (Nivis.checkCount(count) == 0) {
      return new ArrayList<>();
    }
    Function<Json, List<T>> reader =
        reply -> {
          List<T> ids = new ArrayList<>(count);
          reply.list("ids").forEach(id -> ids.add(parser.apply(Json.cast(id, String.class, "id"))));
          if (ids.size() != count) {
            throw new IllegalArgumentException("the reply has another number of IDs");
          }
          return ids;
        };
    String path = "/v1/ids/" + Servers.encode(name) + "?count=" + count + parameters;
    // The JDK would send a GET again once it was abandoned, and so use up another number.
    List<T> ids = ask(path, Json::new, reader);
    issued.add(count);
    return ids;
  }

  /** Has a server take an order number or a serial apart. */
  Decoded decode(String number) {
    if (number == null || number.isEmpty()) {
      throw INVALID_INPUT.error("the number to decode is empty; give one");
    }
    String path = "/v1/decode/" + Servers.encode(number) + "?generator=" + Servers.encode(name);
    return ask(path, null, Text::decoded);
  }

  private static Decoded decoded(Json reply) {
    Map<String, Long> fields = new LinkedHashMap<>();
    Map<String, Object> all = reply.object("fields").fields;
    all.forEach(
        (field, value) -> {
          if (!field.equals("key")) {
            fields.put(field.equals("sequence") ? "seq" : field, Long.parseLong(value.toString()));
          }
        });
    return new Decoded(
        reply.has("unix_ms") ? Instant.ofEpochMilli(reply.number("unix_ms")) : null,
        fields.getOrDefault("worker", 0L),
        fields.getOrDefault("seq", 0L),
        all.containsKey("key") ? all.get("key").toString() : null,
        fields);
  }

  private <T> T ask(String path, Supplier<Json> body, Function<Json, T> reader) {
    try {
      T result = servers.call(path, body, reader);
      failure = null;
      return result;
    } catch (NivisException cause) {
      NivisException named = cause.in("generator " + quote(name));
      // A caller's own mistake says nothing of the generator.
      boolean isMistake =
          cause.code() == INVALID_INPUT || (cause.code() == CONFLICT && path.contains("&request="));
      failure = isMistake ? null : named;
      throw named;
    }
  }

  /**
   * Returns its status, whose problem is the failure of the latest call. It stays ready, since only
   * another call can show that the servers are back.
   */
  public Status status() {
    boolean isClosed = servers.isClosed();
    Status status = new Status(!isClosed, isClosed ? NivisException.closed() : failure, -1, 0, 0);
    status.issued = issued.sum();
    return status;
  }
}
