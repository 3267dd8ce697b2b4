package dev.nivis;

import static dev.nivis.Checks.eventually;
import static dev.nivis.Checks.refused;
import static dev.nivis.NivisException.Code.STORE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;

class PostgresTest extends ServerConformance {
  @Override
  Server start() throws Exception {
    return new Server(Server.Product.POSTGRESQL);
  }

  private void configure(String name, String value) {
    admin().execute("ALTER SYSTEM SET " + name + " = '" + value + "'");
    admin().execute("SELECT pg_reload_conf()");
    eventually(() -> assertEquals(value, admin().queryForObject("SHOW " + name, String.class)));
  }

  @Test
  void aServerOrATableThatCanLoseCommitsIsRefused() {
    configure("fsync", "off");
    try {
      refused(STORE, site::open, "fsync is off");
    } finally {
      configure("fsync", "on");
    }
    site.sql.execute("ALTER TABLE nivis_serials SET UNLOGGED");
    String remedy = "ALTER TABLE nivis_serials SET LOGGED";
    refused(STORE, site::open, remedy);
    site.sql.execute(remedy);
    assertEquals(1, site.open().segment("segment").nextId());
  }

  /** The database's own settings would both skip the wait and hide the warning. */
  @Test
  void aCommitThatNoStandbyConfirmedGrantsNothing() {
    admin().execute("ALTER DATABASE " + Server.database(site) + " SET synchronous_commit = off");
    admin().execute("ALTER DATABASE " + Server.database(site) + " SET client_min_messages = error");
    Segment ids =
        site.open(site.builder().generator("ids", STRICT).timeout(Duration.ofSeconds(20)))
            .segment("ids");
    assertEquals(1, ids.nextId());
    configure("synchronous_standby_names", "absent");
    String waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    try {
      // The server's checkpointer applies the setting a moment after the sessions do.
      AtomicReference<CompletableFuture<Long>> call =
          new AtomicReference<>(CompletableFuture.supplyAsync(ids::nextId));
      eventually(
          () -> {
            call.updateAndGet(
                last -> last.isDone() ? CompletableFuture.supplyAsync(ids::nextId) : last);
            assertFalse(
                admin()
                    .queryForList(
                        "SELECT pg_cancel_backend(pid) "
                            + waiting
                            + " AND query LIKE '%nivis_segments%'")
                    .isEmpty());
          });
      eventually(
          () ->
              assertTrue(ids.status().problem().get().getMessage().contains("may not be durable")));
      assertFalse(call.get().isDone());
      long unconfirmed =
          site.sql.queryForObject("SELECT next_value - 1 FROM nivis_segments", Long.class);
      configure("synchronous_standby_names", "");
      assertTrue(call.get().join() > unconfirmed);
    } finally {
      configure("synchronous_standby_names", "");
    }
  }
}
