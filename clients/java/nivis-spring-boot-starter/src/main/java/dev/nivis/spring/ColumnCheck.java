package dev.nivis.spring;

import static dev.nivis.spring.NivisAutoConfiguration.LOG;

import dev.nivis.Decoded;
import dev.nivis.Gene;
import dev.nivis.IdRange;
import dev.nivis.Layout;
import dev.nivis.NivisIds;
import dev.nivis.Snowflake;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.LongStream;
import javax.sql.DataSource;
import org.springframework.beans.factory.BeanFactory;

/**
 * Refuses to start beside a writer whose IDs nivis could repeat, such as a pod with the stock
 * generator of MyBatis-Plus or Hutool.
 *
 * <p>It reads the newest IDs of each column. One is harmless if the store granted it, if its worker
 * id is outside the generator's {@code worker_range}, or if it is not above {@code above}. The
 * check stores nothing, so a restart does not get past it, and it also finds an old pod that was
 * never pinned.
 */
final class ColumnCheck {
  /** How many IDs are read from each column. */
  static final int ROWS = 1000;

  /**
   * An ID dated further from now is seed data or has another layout, and tells of no live writer.
   */
  private static final Duration RECENT = Duration.ofDays(7);

  interface Reader {
    /** The highest {@link #ROWS} values within {@code range}. */
    List<?> highest(IdRange range) throws SQLException;
  }

  final NivisIds ids;

  /** By generator, then by column. */
  private final Map<String, Map<String, Reader>> columns = new TreeMap<>();

  private final List<Reader> listed = new ArrayList<>();

  ColumnCheck(NivisIds ids) {
    this.ids = ids;
  }

  /** Adds a column. Only IDs with a worker id can be checked, so other kinds are passed over. */
  boolean add(String generator, String column, Reader reader) {
    Object source = ids.generator(generator);
    boolean hasWorker = source instanceof Snowflake || source instanceof Gene;
    if (hasWorker) {
      // Two databases may each have a table of this name.
      columns
          .computeIfAbsent(ids.name(generator), name -> new TreeMap<>())
          .merge(
              column,
              reader,
              (one, other) ->
                  range -> {
                    List<Object> both = new ArrayList<>(one.highest(range));
                    both.addAll(other.highest(range));
                    return both;
                  });
    }
    return hasWorker;
  }

  /**
   * Adds a column of {@code nivis.id-columns}. Since it was asked for by name, it must be readable.
   */
  void addListed(String generator, String name, BeanFactory beans) {
    String key = "nivis.id-columns." + generator + ": ";
    if (!name.matches("[\\p{L}\\p{N}_$`\"]+(\\.[\\p{L}\\p{N}_$`\"]+){1,2}")) {
      throw new IllegalArgumentException(
          key + "\"" + name + "\" is no column; write it like orders.id");
    }
    int dot = name.lastIndexOf('.');
    Reader reader =
        sql(beans.getBean(DataSource.class), name.substring(0, dot), name.substring(dot + 1));
    if (!add(generator, name, reader)) {
      throw new IllegalArgumentException(
          key + "only a snowflake or a gene can be checked; remove the key");
    }
    listed.add(reader);
  }

  static Reader sql(DataSource source, String table, String column) {
    String select = "SELECT " + column + " FROM " + table + " WHERE ";
    return range -> {
      try (Connection connection = source.getConnection()) {
        boolean isText;
        try (PreparedStatement query =
                connection.prepareStatement(select + column + " IS NULL AND 1 = 0");
            ResultSet none = query.executeQuery()) {
          isText =
              Arrays.asList(
                      Types.CHAR, Types.VARCHAR, Types.NCHAR, Types.NVARCHAR, Types.LONGVARCHAR)
                  .contains(none.getMetaData().getColumnType(1));
        }
        try (PreparedStatement query =
            connection.prepareStatement(
                select + column + " BETWEEN ? AND ? ORDER BY " + column + " DESC")) {
          query.setMaxRows(ROWS);
          query.setQueryTimeout(10);
          query.setObject(1, isText ? Long.toString(range.first()) : (Object) range.first());
          query.setObject(2, isText ? Long.toString(range.last()) : (Object) range.last());
          List<String> values = new ArrayList<>();
          try (ResultSet rows = query.executeQuery()) {
            while (values.size() < ROWS && rows.next()) {
              values.add(rows.getString(1));
            }
          }
          return values;
        }
      }
    };
  }

  /** Only the store knows what it granted, and a borrower cannot read it. */
  void skip() {
    if (!columns.isEmpty()) {
      LOG.warn(
          "with nivis.servers, nivis cannot check the tables for the IDs of another generator; if"
              + " one wrote there, set `above` or `worker_range` on the servers. Then set"
              + " nivis.check-id-columns=false");
    }
  }

  void run() {
    List<String> refusals = new ArrayList<>();
    columns.forEach(
        (name, readers) -> {
          Object generator = ids.generator(name);
          Layout layout =
              generator instanceof Gene
                  ? ((Gene) generator).layout()
                  : ((Snowflake) generator).layout();
          Map<Long, String> homes = new TreeMap<>();
          readers.forEach(
              (column, reader) ->
                  read(column, reader, layout).forEach(id -> homes.put(id, column)));
          long[] found = homes.keySet().stream().mapToLong(Long::longValue).toArray();
          long[] strangers =
              generator instanceof Gene
                  ? ((Gene) generator).strangers(found)
                  : ((Snowflake) generator).strangers(found);
          Arrays.stream(strangers)
              .max()
              .ifPresent(id -> refusals.add(refusal(name, homes.get(id), id, layout)));
        });
    if (!refusals.isEmpty()) {
      throw new IllegalStateException(String.join("\n", refusals));
    }
  }

  private LongStream read(String column, Reader reader, Layout layout) {
    try {
      IdRange recent = layout.bounds(Instant.now().minus(RECENT), Instant.now().plus(RECENT));
      return reader.highest(recent).stream()
          .map(id -> id.toString().trim())
          .filter(id -> id.matches("[0-9]{1,18}|[0-8][0-9]{18}"))
          .mapToLong(Long::parseLong)
          .filter(id -> id >= recent.first() && id <= recent.last());
    } catch (SQLException | RuntimeException failure) {
      if (listed.contains(reader)) {
        throw new IllegalStateException(
            "nivis.id-columns names " + column + ", which could not be read; correct the name",
            failure);
      }
      // An entity's table may be chosen for each tenant, or be made later.
      LOG.warn("nivis could not check " + column + " for the IDs of another generator: " + failure);
      return LongStream.empty();
    }
  }

  private static String refusal(String generator, String column, long id, Layout layout) {
    Decoded parts = layout.decode(id);
    return String.format(
        Locale.ROOT,
        "%1$s holds the ID %2$d (%3$s, worker id %4$d), which the store never granted. Another generator, such as that of MyBatis-Plus or Hutool, has been writing there, and \"%5$s\" could repeat its IDs.%n"
            + "- If that writer has stopped for good, set nivis.generators.%5$s.above=%2$d.%n"
            + "- To run beside it, first pin each of its pods to a datacenter from 0 to 15 and a worker of its own. When the last unpinned pod has stopped, set nivis.generators.%5$s.worker-range=512,1023, and nivis.generators.%5$s.above to the largest ID that an unpinned pod made.%n"
            + "- If the column only copies IDs from elsewhere, say so with @TableId(type = IdType.INPUT).",
        column,
        id,
        parts.time(),
        parts.worker(),
        generator);
  }
}
