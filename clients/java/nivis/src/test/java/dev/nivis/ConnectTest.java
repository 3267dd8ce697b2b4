package dev.nivis;

import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.NivisException.Code.CLOSED;
import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.CONFLICT;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.UNAUTHENTICATED;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.Scanner;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.stream.LongStream;
import org.h2.jdbcx.JdbcDataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A connected Nivis, with bad arguments and with replies that no real server gives on demand. */
class ConnectTest {
  private static final String LAYOUT =
      "'layout':'time:41,worker:10,sequence:12','epoch':1288834974657,'tick_ms':1";
  private static final long START = 1_798_274_011_560L;
  private static final long FIRST = (START - 1_288_834_974_657L) << 22;

  /** Ten ticks of one worker id, and a clock that is already past them. */
  private static final String WINDOW =
      String.format(
          "200 {'type':'window','handle':'h','worker':133,'now':%d,'start':%d,'coast_from':%d,"
              + "'horizon':%d,'renew_ms':600000,'max_lead_ms':1000,'max_lag_ms':3600000,"
              + "'random_start':false,'time_shift':22,'sequence_shift':0,'sequences':4096,"
              + "'base':'544768','later':[1.5e3],%s}",
          START + 20, START, START + 8, START + 10, LAYOUT);

  /** Each is a status and a body. After the last comes a proxy's error page. */
  private final Queue<String> replies = new ConcurrentLinkedQueue<>();

  private final List<Json> requests = new CopyOnWriteArrayList<>();
  private HttpServer server;
  private String url;

  @BeforeEach
  void serve() throws IOException {
    Words.LOG.setUseParentHandlers(false);
    server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.createContext(
        "/",
        exchange -> {
          try (Scanner body = new Scanner(exchange.getRequestBody(), "UTF-8")) {
            requests.add(body.hasNextLine() ? Json.reply(body.nextLine()) : new Json());
          }
          String reply = replies.isEmpty() ? "502 <html>Bad Gateway</html>" : replies.remove();
          byte[] text = reply.substring(4).replace('\'', '"').getBytes(UTF_8);
          exchange.sendResponseHeaders(Integer.parseInt(reply.substring(0, 3)), text.length);
          exchange.getResponseBody().write(text);
          exchange.close();
        });
    server.start();
    url = "http://127.0.0.1:" + server.getAddress().getPort();
  }

  @AfterEach
  void stop() {
    server.stop(0);
  }

  private Nivis connect(String... script) {
    Collections.addAll(replies, script);
    return Nivis.builder().servers(url).timeout(Duration.ofSeconds(60)).open();
  }

  private static String values(long first, long count, long increment, String more) {
    return String.format(
        "200 {'type':'values','runs':[{'first':'%d','count':%d,'increment':%d}]%s}",
        first, count, increment, more);
  }

  @Test
  void badArgumentsAreRefusedAtOnceAndShowNoSecret(@TempDir Path folder) throws IOException {
    for (String servers :
        Arrays.asList(
            "",
            "a:8080",
            "ftp://a",
            "http://",
            "http:a",
            url + ",",
            "http://a b",
            "http://a:0",
            "http://a:70000",
            "http://a?token=secret",
            "http://a#b",
            "http://me:secret@a")) {
      String message = refused(INVALID_INPUT, () -> Nivis.connect(servers)).getMessage();
      assertFalse(message.contains("secret"), message);
    }
    Nivis.Builder builder = Nivis.builder().servers(url);
    String message = refused(INVALID_INPUT, builder.token("secret\r\nX: 1")::open).getMessage();
    assertFalse(message.contains("secret"), message);
    Path pem = folder.resolve("ca.pem");
    refused(INVALID_INPUT, builder.token(null).authority(pem)::open, "ca.pem", "PEM");
    for (String text : Arrays.asList("", "no certificate")) {
      Files.write(pem, text.getBytes(UTF_8));
      refused(INVALID_INPUT, builder::open, "ca.pem", "PEM");
    }
    try (Nivis nivis = Nivis.connect(" https://id_1/a/ , http://[::1]:80")) {
      assertEquals(Arrays.asList("https://id_1/a", "http://[::1]:80"), nivis.servers());
    }
    try (Nivis nivis = connect()) {
      refused(INVALID_INPUT, () -> nivis.snowflake(" "));
      refused(INVALID_INPUT, () -> nivis.text(null));
      refused(INVALID_INPUT, () -> nivis.serial("serial").nextIds(-1));
      refused(INVALID_INPUT, () -> nivis.order("serial"), "in use as a Serial");
      assertEquals(0, nivis.order("order").nextIds(0).size());
    }
    assertEquals(0, requests.size());
  }

  @Test
  void settingsOfTheOtherSourceAreRefusedByName() {
    JdbcDataSource database = new JdbcDataSource();
    Nivis.Builder builder = Nivis.builder().servers(url).dataSource(database).witness(database);
    builder.generator("ids", Settings.kind("gene")).table("t").storeId("0123456789abcdef");
    builder.region(0, 2).builtins(false).allowLossyStore(true).keepConnection(false);
    refused(
        CONFIG,
        builder.clock(Clock.systemUTC())::open,
        "drop allowLossyStore(), builtins(), clock(), dataSource(), generator(), keepConnection(),"
            + " region(), storeId(), table(), witness()");
    refused(CONFIG, Nivis.builder().dataSource(database).token("t")::open, "servers()");
    try (Nivis nivis = connect(WINDOW);
        Site site = Site.h2()) {
      refused(CONFIG, nivis::storeId, "nivis store info");
      refused(CONFIG, () -> nivis.snowflake("ids").strangers(new long[0]), "DataSource");
      refused(CONFIG, () -> site.open().text("uuid7"), "Nivis.connect");
    }
  }

  @Test
  void aWindowIsUsedToItsLastTickAndNoFurther() {
    try (Nivis nivis = Nivis.builder().servers(url).timeout(Duration.ofSeconds(1)).open()) {
      eventually(
          () -> {
            replies.clear();
            replies.add(WINDOW);
            nivis.snowflake("ids");
          });
      Snowflake ids = nivis.snowflake("ids");
      LongStream.Builder taken = LongStream.builder();
      refused(UNAVAILABLE, () -> LongStream.generate(ids::nextId).limit(8193).forEach(taken));
      long[] all = taken.build().toArray();
      Checks.assertRising(all);
      assertEquals(FIRST + (8 << 22) + 544768, all[0]);
      assertEquals(FIRST + (9 << 22) + 544768, all[all.length - 1] & ~4095);
      assertFalse(ids.status().isReady());
      String lastId = Long.toString(all[all.length - 1] | 4095);
      eventually(() -> assertEquals(lastId, requests.get(requests.size() - 1).text("last_id")));
      eventually(() -> assertTrue(ids.status().toString().contains("status 502")));
    }
  }

  @Test
  void aReplyThatMakesNoSenseGrantsNothing() {
    String[] spoilt = {
      "403 <html>Forbidden</html>",
      WINDOW.replace("'544768'", "'4096'"),
      WINDOW.replace("'handle':'h',", ""),
      values(FIRST, 0, 1, ",'max_age_ms':60000," + LAYOUT),
      values(Long.MAX_VALUE, 2, 1, ",'max_age_ms':60000," + LAYOUT)
    };
    try (Nivis nivis = connect(spoilt)) {
      replies.add(WINDOW);
      assertEquals(133, nivis.snowflake("ids").status().worker().getAsLong());
      assertEquals(6, requests.stream().map(r -> r.fields.get("nonce")).distinct().count());
    }
  }

  @Test
  void batchesAreIssuedOnceAcrossTicksAndThenGiveWayToAWindow() {
    String rest = ",'max_age_ms':600000," + LAYOUT;
    // The second batch is from a server whose clock is behind, and its IDs are not dense.
    long later = FIRST + (8 << 22);
    try (Nivis nivis = connect(values(later + 4094, 4, 1, rest), values(FIRST, 4, 2, rest))) {
      Snowflake ids = nivis.snowflake("ids");
      assertArrayEquals(new long[] {later + 4094, later + 4095, later + 4096}, ids.nextIds(3));
      assertArrayEquals(
          new long[] {later + 4097, FIRST, FIRST + 2, FIRST + 4},
          LongStream.generate(ids::nextId).limit(4).toArray());
      assertFalse(ids.status().worker().isPresent());
      replies.add(WINDOW);
      eventually(() -> assertTrue(ids.status().worker().isPresent()));
      assertEquals(FIRST + (9 << 22) + 544768, ids.nextId());
      assertEquals(8, ids.status().issued());
    }
  }

  @Test
  void valuesAreBorrowedAgainAtTheHalfEvenIfTheyFall() {
    try (Nivis nivis = connect(values(1003, 10, 10, ""), values(3, 10, 10, ""))) {
      Segment ids = nivis.segment("tag");
      assertArrayEquals(new long[] {1003, 1013, 1023, 1033, 1043}, ids.nextIds(5));
      eventually(() -> assertEquals(15, ids.status().left()));
      assertEquals(5, requests.get(1).number("drawn"));
      assertArrayEquals(new long[] {1053, 1063, 1073, 1083, 1093, 3, 13}, ids.nextIds(7));
      assertEquals(2, requests.size());

      replies.addAll(Collections.nCopies(100, values(5000, 10, 1, "")));
      refused(CONFLICT, () -> ids.nextIds(9), "one store");
      refused(CONFLICT, () -> ids.nextIds(9), "one store");
      assertEquals(3, requests.size());
    }
  }

  @Test
  void aBlockThatNoRangeHoldsIsRefusedAfterAFewLoans() {
    try (Nivis nivis = connect()) {
      LongStream.range(0, 100).forEach(at -> replies.add(values(100 * at, 10, 1, "")));
      Segment ids = nivis.segment("tag");
      refused(INVALID_INPUT, () -> ids.block(11), "nextIds");
      assertEquals(8, requests.size());
      assertEquals(100, ids.nextIds(11)[10]);
    }
  }

  @Test
  void aWindowInAnotherLayoutIsGivenBackAndEndsTheBorrowing() {
    String other = WINDOW.replace("'epoch':1288834974657", "'epoch':1288834974000");
    // By this host's clock, the first layout ran out long ago.
    String ancient = ",'max_age_ms':600000,'layout':'time:9,sequence:3','epoch':0,'tick_ms':1";
    try (Nivis nivis = connect(values(5, 1, 1, ancient), other, "200 {}")) {
      Snowflake ids = nivis.snowflake("ids");
      assertEquals(5, ids.nextId());
      refused(CONFLICT, ids::nextId, "one store");
    }
    assertEquals(3, requests.size());
    assertEquals("{\"handle\":\"h\",\"turn\":1}", requests.get(2).toString());
  }

  @Test
  void aRefusalKeepsTheServersCodeAndWords() {
    String refusal = "401 {'code':'unauthenticated','detail':'100% wrong'}";
    try (Nivis nivis =
        connect(refusal, refusal, refusal, refusal, "400 {'code':'new','detail':'why'}")) {
      refused(UNAUTHENTICATED, () -> nivis.gene("gene"), "100% wrong");
      refused(UNAUTHENTICATED, nivis.text("uuid7")::nextId, "100% wrong");
      refused(INVALID_INPUT, nivis.text("uuid7")::nextId, "new", "why");
    }
  }

  @Test
  void anInterruptOrACloseEndsAWaitForASilentServer() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 5, InetAddress.getLoopbackAddress())) {
      url = "http://127.0.0.1:" + silent.getLocalPort();
      Nivis nivis = Nivis.builder().servers(url).timeout(Duration.ofHours(1)).open();
      for (NivisException.Code code : Arrays.asList(UNAVAILABLE, CLOSED)) {
        FutureTask<Boolean> call =
            new FutureTask<>(
                () -> {
                  refused(code, nivis.text(code.toString())::nextId);
                  return Thread.interrupted();
                });
        Thread caller = new Thread(call);
        caller.start();
        try (Socket accepted = silent.accept()) {
          // An abandoned request that was sent again would come in place of the second.
          String request = new Scanner(accepted.getInputStream(), "UTF-8").nextLine();
          assertEquals("POST /v1/ids/" + code + "?count=1 HTTP/1.1", request);
          if (code == CLOSED) {
            nivis.close();
          } else {
            caller.interrupt();
          }
          assertEquals(code != CLOSED, call.get());
        }
      }
    }
  }
}
