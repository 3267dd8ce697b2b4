package dev.nivis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import javax.sql.DataSource;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Compiles and runs each Java block of docs/java.md, on an empty {@code dataSource} and {@code
 * witnessDataSource}, or on lending {@code servers}. A line that ends in {@code // gives TEXT} must
 * declare a value that prints so.
 */
class ManualTest {
  private static final String INVOICES =
      "[generators]\ninvoices = { kind = 'serial', pattern = 'INV-{key}-{seq:5}', ledger = true }";

  @Test
  void everySnippetRuns(@TempDir Path folder) throws Exception {
    String page = new String(Files.readAllBytes(Paths.get("../../../docs/java.md")), UTF_8);
    String[] pieces = page.split("```java\n", -1);
    StringBuilder source =
        new StringBuilder(
            "import dev.nivis.*; import java.time.*; import java.util.*; import javax.sql.*; public"
                + " class Manual {\n");
    source.append(
        "static void gives(Object found, String text) { if (!found.toString().equals(text)) throw"
            + " new AssertionError(found + \" is not \" + text); }\n");
    for (int at = 1; at < pieces.length; at++) {
      String snippet = pieces[at].substring(0, pieces[at].indexOf("```"));
      source.append(
          "public static void run"
              + at
              + "(DataSource dataSource, DataSource witnessDataSource, String servers) throws Exception {\n");
      source
          .append(
              snippet.replaceAll(
                  "(?m)(\\w+) = (.*;) +// gives (.*)$", "$1 = $2 gives($1, \"$3\");"))
          .append("}\n");
    }
    assertTrue(pieces.length > 5);
    Path file =
        Files.write(folder.resolve("Manual.java"), source.append('}').toString().getBytes(UTF_8));
    String library =
        Paths.get(Nivis.class.getProtectionDomain().getCodeSource().getLocation().toURI())
            .toString();
    assertEquals(
        0,
        ToolProvider.getSystemJavaCompiler()
            .run(null, null, null, "-encoding", "UTF-8", "-cp", library, file.toString()));
    try (URLClassLoader loader =
        new URLClassLoader(new URL[] {folder.toUri().toURL()}, Nivis.class.getClassLoader())) {
      for (int at = 1; at < pieces.length; at++) {
        boolean borrows = pieces[at].contains("(servers)");
        try (Lender lender = borrows ? new Lender(folder, INVOICES) : null;
            Site site = Site.h2();
            Site witness = Site.h2()) {
          loader
              .loadClass("Manual")
              .getMethod("run" + at, DataSource.class, DataSource.class, String.class)
              .invoke(null, site.dataSource, witness.dataSource, borrows ? lender.url() : null);
        }
      }
    }
  }
}
