package dev.nivis.checks;

import dev.nivis.Nivis;
import org.h2.jdbcx.JdbcDataSource;

/** A user's first program. scripts/checks/java builds it in a project of its own. */
public final class Outside {
  private Outside() {}

  public static void main(String[] arguments) {
    JdbcDataSource store = new JdbcDataSource();
    store.setURL("jdbc:h2:./ids");
    try (Nivis nivis = Nivis.open(store)) {
      System.out.println(nivis.snowflake("snowflake").nextId());
      System.out.println(nivis.segment("segment").nextId());
    }
  }
}
