package dev.nivis.checks;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.nivis.Nivis;
import dev.nivis.NivisException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.function.Supplier;

/** A connected {@link Nivis} that takes the commands of tests/conformance from its input. */
public final class Driver {
  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    Nivis.Builder builder = Nivis.builder().servers(arguments[0]);
    builder.token(System.getenv("NIVIS_TOKEN"));
    if (System.getenv("NIVIS_CA_FILE") != null) {
      builder.authority(Paths.get(System.getenv("NIVIS_CA_FILE")));
    }
    if (System.getenv("NIVIS_TIMEOUT_MS") != null) {
      builder.timeout(Duration.ofMillis(Long.parseLong(System.getenv("NIVIS_TIMEOUT_MS"))));
    }
    Nivis nivis = builder.open();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream out = new PrintStream(System.out, true, "UTF-8");
    for (String line; (line = in.readLine()) != null; ) {
      if (line.equals("close")) {
        nivis.close();
        out.println("ok");
        continue;
      }
      String[] words = line.split(" ", 6);
      List<FutureTask<String>> answers = new ArrayList<>();
      for (int left = Integer.parseInt(words[4]); left > 0; left--) {
        FutureTask<String> answer = new FutureTask<>(() -> take(nivis, words));
        answers.add(answer);
        new Thread(answer).start();
      }
      for (FutureTask<String> answer : answers) {
        out.println(answer.get());
      }
    }
  }

  private static String take(Nivis nivis, String[] words) {
    try {
      Supplier<Object> ids = ids(nivis, words[1], words[2], words.length > 5 ? words[5] : null);
      StringBuilder answer = new StringBuilder("ok");
      for (int left = Integer.parseInt(words[3]); left > 0; left--) {
        answer.append(' ').append(ids.get());
      }
      return answer.toString();
    } catch (NivisException failure) {
      return "error " + failure.code() + " " + failure.getMessage().replace('\n', ' ');
    }
  }

  private static Supplier<Object> ids(Nivis nivis, String kind, String name, String key) {
    switch (kind) {
      case "snowflake":
        return nivis.snowflake(name)::nextId;
      case "gene":
        return () -> nivis.gene(name).nextId(Long.parseUnsignedLong(key));
      case "segment":
        return nivis.segment(name)::nextId;
      case "order":
        return () ->
            key == null
                ? nivis.order(name).nextId()
                : nivis.order(name).nextId(Long.parseLong(key));
      case "serial":
        return () -> nivis.serial(name).nextId(key);
      default:
        return () -> nivis.text(name).nextId(key);
    }
  }
}
