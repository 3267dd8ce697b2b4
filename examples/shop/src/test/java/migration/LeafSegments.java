package migration;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/**
 * Stands in for the segment mode of Leaf's Spring Boot starter, which is not on Maven Central. It
 * takes a range as Leaf does: one transaction adds the step to {@code max_id} and reads the row
 * back, and the range ends just below the new value. Unlike Leaf it fetches no range ahead of need,
 * and never grows the step.
 */
final class LeafSegments {
  static final String TABLE =
      """
      CREATE TABLE leaf_alloc (
        biz_tag VARCHAR(128) NOT NULL DEFAULT '' PRIMARY KEY,
        max_id BIGINT NOT NULL DEFAULT 1,
        step INT NOT NULL,
        description VARCHAR(256),
        update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP
      ) ENGINE = InnoDB
      """;

  private final JdbcTemplate sql;
  private final String tag;
  private long next;
  private long end;

  LeafSegments(JdbcTemplate sql, String tag) {
    this.sql = sql;
    this.tag = tag;
  }

  long nextId() {
    if (next == end) {
      new TransactionTemplate(new DataSourceTransactionManager(sql.getDataSource()))
          .executeWithoutResult(
              transaction -> {
                sql.update("UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = ?", tag);
                sql.query(
                    "SELECT max_id, step FROM leaf_alloc WHERE biz_tag = ?",
                    row -> {
                      end = row.getLong("max_id");
                      next = end - row.getInt("step");
                    },
                    tag);
              });
    }
    return next++;
  }
}
