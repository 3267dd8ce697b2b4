package dev.nivis;

import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.OVERLOADED;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.span;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URLEncoder;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Function;
import java.util.function.Supplier;
import javax.net.ssl.HttpsURLConnection;

/**
 * Makes requests of whichever nivis server answers.
 *
 * <p>Each attempt runs on a thread of its own, since that alone bounds a wait for a name server or
 * for a reply that trickles, and lets an interrupt end it.
 */
final class Servers {
  /** Ends the names of those threads. */
  static final String JOB = "http";

  private static final int MAX_ATTEMPTS = 4096;
  private static final int MAX_REPLY_BYTES = 64 << 20;

  private final Access access;
  private final long timeoutMs;
  private final ExecutorService attempts;
  private final Set<HttpURLConnection> underWay = ConcurrentHashMap.newKeySet();
  private volatile int lastToAnswer;
  private volatile boolean isClosed;

  Servers(Access access, long timeoutMs, Threads threads) {
    this.access = access;
    this.timeoutMs = timeoutMs;
    attempts = threads.pool(JOB, MAX_ATTEMPTS);
  }

  /** Percent-encodes a segment of a path, or a value in a query. */
  static String encode(String text) {
    try {
      return URLEncoder.encode(text, "UTF-8").replace("+", "%20");
    } catch (IOException impossible) {
      throw new AssertionError(impossible);
    }
  }

  /** As {@link #round}, and goes round again until the timeout. */
  <T> T call(String path, Supplier<Json> body, Function<Json, T> reader) {
    Wait wait = new Wait(timeoutMs);
    NivisException last = null;
    for (long pauseMs = 25; ; pauseMs = Math.min(1000, 2 * pauseMs)) {
      try {
        return round(wait, path, body, reader);
      } catch (NivisException failure) {
        if (failure.code() != UNAVAILABLE || Thread.currentThread().isInterrupted()) {
          throw failure;
        }
        // A round that the deadline cut short says less than the one before it.
        last = last != null && wait.isOver() ? last : failure;
      }
      if (!wait.on(new CountDownLatch(1), pauseMs) || wait.isOver()) {
        throw last;
      }
    }
  }

  /**
   * Asks each server once, until one answers or refuses. If none does, that is {@code UNAVAILABLE}.
   *
   * @param body makes the body of a POST anew for each attempt. Null makes the request a GET.
   * @param reader takes the reply apart. If it throws, the next server is asked.
   */
  <T> T round(String path, Supplier<Json> body, Function<Json, T> reader) {
    return round(new Wait(timeoutMs), path, body, reader);
  }

  private <T> T round(Wait wait, String path, Supplier<Json> body, Function<Json, T> reader) {
    List<String> urls = access.servers;
    String cause = "";
    for (int turn = 0, first = lastToAnswer; turn < urls.size(); turn++) {
      int at = (first + turn) % urls.size();
      long shareMs = Math.min(timeoutMs / Math.max(2, urls.size()), wait.leftNanos() / 1_000_000);
      if (shareMs <= 0 && turn > 0) {
        break;
      }
      Reply reply = attempt(urls.get(at) + path, body == null ? null : body.get(), shareMs);
      NivisException refusal = null;
      try {
        if (reply.status / 100 == 2) {
          T result = reader.apply(reply.status == 204 ? new Json() : Json.reply(reply.text));
          lastToAnswer = at;
          return result;
        }
        refusal = reply.status == 0 ? null : reply.refusal();
        cause = refusal == null ? reply.text : refusal.code() + ": " + refusal.getMessage();
      } catch (RuntimeException unreadable) {
        cause = "its reply, of status " + reply.status + ", is not that of a nivis server";
      }
      // A rate is counted on each server, and fills again.
      if (refusal != null && reply.status / 100 == 4 && reply.status != 429) {
        lastToAnswer = at;
        throw refusal;
      }
      cause = urls.get(at) + ": " + cause;
    }
    throw isClosed
        ? NivisException.closed()
        : UNAVAILABLE.error("no server answered in time (%s); try again", cause);
  }

  /** A status and a body; or the status 0, and why there is no reply. */
  private static final class Reply {
    final int status;
    final String text;

    Reply(int status, String text) {
      this.status = status;
      this.text = text;
    }

    NivisException refusal() {
      Json problem = Json.reply(text);
      String code = problem.text("code");
      String detail = problem.text("detail");
      return Arrays.stream(NivisException.Code.values())
          .filter(known -> known.toString().equals(code))
          .map(known -> known.error("%s", detail))
          .findAny()
          .orElseGet(
              () ->
                  (status == 429 ? OVERLOADED : INVALID_INPUT)
                      .error("%s: %s", quote(code), detail));
    }
  }

  private Reply attempt(String url, Json body, long limitMs) {
    Wait wait = new Wait(Math.max(1, limitMs));
    // Unless a body is streamed, the JDK may send it twice, which a server refuses as a replay.
    Reply reply = attempt(url, body, true, wait);
    // But then the JDK drops the text of a 401. That request did nothing, so it can be repeated.
    return reply.status == 401 && body != null ? attempt(url, body, false, wait) : reply;
  }

  private Reply attempt(String url, Json body, boolean streams, Wait wait) {
    if (isClosed) {
      throw NivisException.closed();
    }
    HttpURLConnection http;
    try {
      http = (HttpURLConnection) URI.create(url).toURL().openConnection();
    } catch (IOException failure) {
      return new Reply(0, failure.toString());
    }
    int limitMs = (int) Math.max(1, wait.leftNanos() / 1_000_000 + 1);
    Reply reply = null;
    underWay.add(http);
    try {
      Future<Reply> outcome = attempts.submit(() -> exchange(http, body, streams, limitMs));
      reply = wait.on(outcome);
      return reply == null ? new Reply(0, "no reply within " + span(limitMs)) : reply;
    } catch (RejectedExecutionException e) {
      throw isClosed
          ? NivisException.closed()
          : OVERLOADED.error("%d requests are under way; try again", MAX_ATTEMPTS);
    } finally {
      if (underWay.remove(http) && reply == null) {
        abandon(http);
      }
    }
  }

  private Reply exchange(HttpURLConnection http, Json body, boolean streams, int limitMs) {
    Wait wait = new Wait(limitMs);
    http.setConnectTimeout(limitMs);
    http.setReadTimeout(limitMs);
    http.setInstanceFollowRedirects(false);
    http.setUseCaches(false);
    http.setRequestProperty("Accept", "application/json");
    if (access.token != null) {
      http.setRequestProperty("Authorization", "Bearer " + access.token);
    }
    if (access.tls != null && http instanceof HttpsURLConnection) {
      ((HttpsURLConnection) http).setSSLSocketFactory(access.tls);
    }
    try {
      if (body != null) {
        send(http, (body.fields.isEmpty() ? "" : body.toString()).getBytes(UTF_8), streams);
      }
      int status = http.getResponseCode();
      ByteArrayOutputStream text = new ByteArrayOutputStream();
      try (InputStream in = status < 400 ? http.getInputStream() : http.getErrorStream()) {
        byte[] buffer = new byte[4096];
        for (int length; in != null && (length = in.read(buffer)) >= 0; ) {
          text.write(buffer, 0, length);
          if (text.size() > MAX_REPLY_BYTES || wait.isOver()) {
            throw new IOException("the reply does not end");
          }
        }
      }
      return new Reply(status, text.toString("UTF-8"));
    } catch (IOException | RuntimeException failure) {
      http.disconnect();
      return new Reply(0, failure.toString());
    }
  }

  private static void send(HttpURLConnection http, byte[] body, boolean streams)
      throws IOException {
    http.setDoOutput(true);
    http.setRequestProperty("Content-Type", "application/json");
    if (streams) {
      http.setFixedLengthStreamingMode(body.length);
    }
    try (OutputStream out = http.getOutputStream()) {
      out.write(body);
    }
  }

  /** Disconnecting can block for as long as a read does, so it is not done on a caller's thread. */
  private void abandon(HttpURLConnection http) {
    try {
      attempts.execute(http::disconnect);
    } catch (RejectedExecutionException e) {
      Words.LOG.fine("a request is left to its own timeouts");
    }
  }

  /** Cuts the requests that are under way, and refuses any more. */
  void close() {
    isClosed = true;
    underWay.forEach(this::abandon);
  }

  boolean isClosed() {
    return isClosed;
  }
}
