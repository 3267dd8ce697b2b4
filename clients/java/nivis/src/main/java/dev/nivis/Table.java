package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;

/** One of the four tables of a store. It prints as its name in SQL. */
final class Table {
  enum Shape {
    /** Counters under Leaf's column names. Its collation may take one name for another. */
    LEAF("biz_tag", "max_id"),
    COUNTERS("name", "next_value"),
    RECORDS("name", "body"),
    FORMAT("version", "version");

    final String key;

    /** The column that writes change. Sealing a store adds {@code _moved} to its name. */
    final String column;

    Shape(String key, String column) {
      this.key = key;
      this.column = column;
    }
  }

  static final Table RECORDS = new Table("nivis_records", Shape.RECORDS, "");
  static final Table SERIALS = new Table("nivis_serials", Shape.COUNTERS, "");
  static final Table FORMAT = new Table("nivis_format", Shape.FORMAT, "");

  final String name;
  final Shape shape;
  private final String quote;

  Table(String name, Shape shape, String quote) {
    this.name = name;
    this.shape = shape;
    this.quote = quote;
  }

  /** Checks a name from outside, which is then safe inside the quotes of names and of strings. */
  static String checkName(String name) {
    if (name == null || !name.matches("[\\p{L}\\p{N}_-]{1,64}(\\.[\\p{L}\\p{N}_-]{1,64})?")) {
      throw CONFIG.error(
          "%s is not a table's name; write 1 to 64 letters, digits, \"_\" or \"-\", without quotes",
          Words.quote(name));
    }
    return name;
  }

  @Override
  public String toString() {
    return quote + name.replace(".", quote + "." + quote) + quote;
  }
}
