package dev.nivis;

import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import org.h2.jdbcx.JdbcDataSource;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.ZZ_Result;

/**
 * Races on whole generators, with their ticker and their refills running. One caller takes single
 * IDs from the open run, while the other's batch closes that run and opens the next.
 */
public final class GeneratorStress {
  private static final Nivis NIVIS = open();

  private GeneratorStress() {}

  private static Nivis open() {
    JdbcDataSource store = new JdbcDataSource();
    store.setURL("jdbc:h2:mem:ids;DB_CLOSE_DELAY=-1");
    return Nivis.builder()
        .dataSource(store)
        .generator("segment", Settings.kind("segment").set("max_step", 5000))
        .open();
  }

  private static void judge(long[] singles, long[] batch, ZZ_Result result) {
    result.r1 = singles[0] < singles[1] && batch[0] < batch[1];
    result.r2 = true;
    for (long single : singles) {
      result.r2 &= single != batch[0] && single != batch[1];
    }
  }

  /** Snowflake IDs. */
  @JCStressTest
  @Outcome(id = "true, true", expect = ACCEPTABLE, desc = "Each caller's IDs rise, and all differ")
  @Outcome(expect = FORBIDDEN, desc = "An ID fell or was repeated")
  @State
  public static class Snowflakes {
    private static final Snowflake IDS = NIVIS.snowflake("snowflake");
    private long[] singles;
    private long[] batch;

    @Actor
    public void singly() {
      singles = new long[] {IDS.nextId(), IDS.nextId()};
    }

    @Actor
    public void together() {
      batch = IDS.nextIds(2);
    }

    @Arbiter
    public void compare(ZZ_Result result) {
      judge(singles, batch, result);
    }
  }

  /** Segment IDs, in ranges short enough to run out often. */
  @JCStressTest
  @Outcome(id = "true, true", expect = ACCEPTABLE, desc = "Each caller's IDs rise, and all differ")
  @Outcome(expect = FORBIDDEN, desc = "An ID fell or was repeated")
  @State
  public static class Segments {
    private static final Segment IDS = NIVIS.segment("segment");
    private long[] singles;
    private long[] batch;

    @Actor
    public void singly() {
      singles = new long[] {IDS.nextId(), IDS.nextId()};
    }

    @Actor
    public void together() {
      batch = IDS.nextIds(2);
    }

    @Arbiter
    public void compare(ZZ_Result result) {
      judge(singles, batch, result);
    }
  }
}
