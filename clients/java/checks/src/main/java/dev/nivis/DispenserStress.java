package dev.nivis;

import static org.openjdk.jcstress.annotations.Expect.ACCEPTABLE;
import static org.openjdk.jcstress.annotations.Expect.FORBIDDEN;

import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.JJJJ_Result;
import org.openjdk.jcstress.infra.results.JJJ_Result;

/**
 * Races on the hot path, which every Snowflake, gene and segment ID takes without a lock. A draw
 * that is refused gives -1. Each test has two actors, so that it runs on two cores.
 */
public final class DispenserStress {
  private DispenserStress() {}

  private static Dispenser opened(long spacing, long first, long count) {
    Dispenser run = new Dispenser(spacing);
    run.open(first, count);
    return run;
  }

  /** Two callers want four values of a run that has three. */
  @JCStressTest
  @Outcome(
      id = {"10, 12, 14, -1", "10, 14, 12, -1", "10, -1, 12, 14"},
      expect = ACCEPTABLE,
      desc = "The first caller began")
  @Outcome(
      id = {"14, -1, 10, 12", "12, -1, 10, 14", "12, 14, 10, -1"},
      expect = ACCEPTABLE,
      desc = "The second caller began")
  @Outcome(expect = FORBIDDEN, desc = "A value was repeated, skipped, or taken from past the run")
  @State
  public static class TwoCallers {
    private final Dispenser run = opened(2, 10, 3);

    @Actor
    public void first(JJJJ_Result result) {
      result.r1 = run.draw();
      result.r2 = run.draw();
    }

    @Actor
    public void second(JJJJ_Result result) {
      result.r3 = run.draw();
      result.r4 = run.draw();
    }
  }

  /** The owner closes a run of two values, and will hand out again those that it gets back. */
  @JCStressTest
  @Outcome(
      id = {"10, 11, 0", "10, -1, 1", "-1, -1, 2"},
      expect = ACCEPTABLE,
      desc = "Each value was either drawn or given back")
  @Outcome(expect = FORBIDDEN, desc = "A value was both, or neither")
  @State
  public static class CallerAndClose {
    private final Dispenser run = opened(1, 10, 2);

    @Actor
    public void caller(JJJ_Result result) {
      result.r1 = run.draw();
      result.r2 = run.draw();
    }

    @Actor
    public void owner(JJJ_Result result) {
      result.r3 = run.close();
    }
  }

  /**
   * The owner replaces the run of 10 with that of 500 and 501, as for a new tick or worker id. A
   * caller that mixed the parts of the two would make a value of neither. The last figure is what
   * remains of the new run.
   */
  @JCStressTest
  @Outcome(
      id = {"10, -1, 0, 2", "10, 500, 0, 1", "10, -1, 0, 1"},
      expect = ACCEPTABLE,
      desc = "The first draw came before the change")
  @Outcome(
      id = {"-1, -1, 0, 2", "-1, 500, 0, 1", "-1, -1, 1, 2", "-1, 500, 1, 1", "500, 501, 1, 0"},
      expect = ACCEPTABLE,
      desc = "It came during or after the change")
  @Outcome(
      id = {"-1, -1, 1, 1", "-1, -1, 1, 0", "-1, 501, 1, 0", "-1, -1, 0, 1"},
      expect = ACCEPTABLE,
      desc = "A draw met the new run before it was open, and that value is skipped")
  @Outcome(expect = FORBIDDEN, desc = "A value lies in neither run, or is handed out twice")
  @State
  public static class CallerAndNextRun {
    private final Dispenser run = opened(1, 10, 1);

    @Actor
    public void caller(JJJJ_Result result) {
      result.r1 = run.draw();
      result.r2 = run.draw();
    }

    @Actor
    public void owner(JJJJ_Result result) {
      result.r3 = run.close();
      run.open(500, 2);
    }

    @Arbiter
    public void rest(JJJJ_Result result) {
      result.r4 = run.close();
    }
  }
}
