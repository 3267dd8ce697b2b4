package dev.nivis;

import static dev.nivis.NivisException.Code.EXHAUSTED;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.NivisException.Code.NOT_FOUND;
import static dev.nivis.NivisException.Code.OVERLOADED;
import static dev.nivis.Words.quote;

import dev.nivis.Counter.Range;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.LongConsumer;

/**
 * Runs one counter: callers on one side, a {@link Counter} on the other.
 *
 * <ol>
 *   <li>Every value handed out lies in a range that was granted, and is handed out once.
 *   <li>Values leave from the low end only, so they rise. The run in the {@link Dispenser} is the
 *       start of the first range, and is closed before anyone is served another way.
 *   <li>In strict order a caller is served only by a write that began after it arrived, and no
 *       values are kept for later callers.
 *   <li>Only {@link #step} calls the counter, on a background thread and outside the lock. A caller
 *       that gives up therefore leaves nothing half done.
 * </ol>
 */
final class RangeDriver implements Counter.Holder {
  private static final int MAX_WAITERS = 65_536;
  private static final int MAX_MISSES = 8;

  /** A caller that waits for the store. Its answer is in indexes. */
  static final class Waiter extends CompletableFuture<List<Range>> {
    private final long count;
    private final boolean isBlock;

    /** Whether it was waiting when the current step began. */
    private boolean isEarly;

    /** How many lent ranges have come, each apart from the last, while it waited for a block. */
    private int misses;

    Waiter(long count, boolean isBlock) {
      this.count = count;
      this.isBlock = isBlock;
    }
  }

  private final Dispenser run;
  private final String label;
  private final RangeRules rules;
  private final Counter counter;
  private final Host host;
  private final LongConsumer stepIn;
  private final LongConsumer endRunIn;

  /** Whether ranges come from servers, which choose their size. */
  private final boolean isLent;

  // The lock on this object guards the rest.
  private final Deque<Range> held = new ArrayDeque<>();
  private final Deque<Waiter> waiters = new ArrayDeque<>();
  private final Steps steps = new Steps();

  /** How many values of the first range lie in the dispenser. */
  private long lent;

  private long issued;

  private long issuedAtGrant;

  /** The next range is fetched once fewer values than this are left. */
  private long reserve;

  private boolean wantsPrefetch;

  /** Whether everything was dropped since the current write began, so that its range is void. */
  private boolean isVoid;

  private boolean isRetired;
  private boolean isClosed;

  /** Whether it is closed because an operator has retired the counter. */
  private boolean isEnded;

  private NivisException failure;
  private int setbacks;
  private long room = Long.MAX_VALUE;

  RangeDriver(Recipe recipe, String name, Source source, Host host) {
    this.host = host;
    label = "counter " + quote(name);
    rules = recipe.range;
    isLent = recipe.loan != null;
    run = new Dispenser(rules.stride.increment);
    stepIn = host.refilling.chore(this::step);
    endRunIn = host.refilling.chore(this::endRun);
    counter = source.counter(recipe, name, this);
  }

  /** One value. */
  long next() {
    long value = run.draw();
    return value != Dispenser.NONE ? value : nextUnderLock();
  }

  private long nextUnderLock() {
    synchronized (this) {
      // Another caller may have opened a run while this one waited for the lock.
      long value = run.draw();
      if (value != Dispenser.NONE) {
        return value;
      }
      closeRun();
      measure();
      if (!held.isEmpty()) {
        long index = takeFirst(1);
        issued++;
        openRun();
        return rules.stride.value(index);
      }
    }
    return rules.stride.value(await(ask(1, false)).get(0).start);
  }

  /** Rising values, which may have gaps between them. */
  long[] next(int count) {
    long[] values = new long[count];
    int at = 0;
    for (Range range : count == 0 ? Collections.<Range>emptyList() : await(ask(count, false))) {
      for (long index = range.start; index < range.end; index++) {
        values[at++] = rules.stride.value(index);
      }
    }
    return values;
  }

  /** The first of {@code count} consecutive values. */
  long block(long count) {
    if (count > 1 && !rules.stride.isPlain()) {
      throw INVALID_INPUT.error(
          "%s issues one value in %d, so it has no %d consecutive ones; take them with nextIds",
          label, rules.stride.increment, count);
    }
    return rules.stride.value(await(ask(count, true)).get(0).start);
  }

  /** Answers from the ranges held, or else queues the caller. */
  synchronized Waiter ask(long count, boolean isBlock) {
    if (isClosed) {
      throw isEnded ? ended().in(label) : NivisException.closed();
    }
    Waiter waiter = new Waiter(count, isBlock);
    closeRun();
    measure();
    if (!serve(waiter)) {
      if (waiters.size() >= MAX_WAITERS) {
        throw OVERLOADED.error("%d callers already wait for %s; try again", MAX_WAITERS, label);
      }
      waiters.add(waiter);
      stepIn.accept(pauseMs());
    }
    openRun();
    return waiter;
  }

  private List<Range> await(Waiter waiter) {
    Wait wait = new Wait(host.timeoutMs);
    try {
      List<Range> answer = wait.on(waiter);
      if (answer != null) {
        return answer;
      }
      synchronized (this) {
        throw failure != null ? failure : isLent ? wait.unanswered() : wait.timedOut("the store");
      }
    } catch (NivisException cause) {
      synchronized (this) {
        waiters.remove(waiter);
      }
      throw cause.in(label);
    }
  }

  /** Measures the demand, and fetches early if what is held would not last through an outage. */
  private void measure() {
    if (!rules.isStrict && steps.called(host.clocks.mono())) {
      endRunIn.accept(Steps.INTERVAL_MS);
    }
    if (!wantsPrefetch && room > 0 && steps.isShort(left())) {
      wantsPrefetch = true;
      stepIn.accept(pauseMs());
    }
  }

  /** Sends the next caller to the lock, so that the hot path needs no clock to end an interval. */
  private synchronized long endRun() {
    closeRun();
    return -1;
  }

  /** Gives a caller all that it asks for, or nothing. */
  private boolean serve(Waiter waiter) {
    if (waiter.isBlock
        ? held.stream().noneMatch(r -> r.size() >= waiter.count)
        : left() < waiter.count) {
      return false;
    }
    // The ranges before the one that holds a block are dropped, so that values still rise.
    while (waiter.isBlock && held.getFirst().size() < waiter.count) {
      held.removeFirst();
    }
    List<Range> answer = new ArrayList<>(1);
    for (long owed = waiter.count; owed > 0; ) {
      long size = Math.min(owed, held.getFirst().size());
      long start = takeFirst(size);
      answer.add(new Range(start, start + size));
      owed -= size;
    }
    issued += waiter.count;
    waiter.complete(answer);
    return true;
  }

  private long left() {
    long left = 0;
    for (Range range : held) {
      left += range.size();
    }
    return left;
  }

  /** Takes values from the first range, which must have them, and returns the first. */
  private long takeFirst(long count) {
    Range first = held.getFirst();
    long start = first.start;
    first.start += count;
    steps.handedOut(count);
    if (first.size() == 0) {
      held.removeFirst();
    }
    if (left() < reserve) {
      reserve = 0;
      wantsPrefetch = true;
      stepIn.accept(pauseMs());
    }
    return start;
  }

  /** The run ends before the value that sets off a prefetch, so that its caller takes the lock. */
  private void openRun() {
    Range first = held.peekFirst();
    if (first != null) {
      lent = Math.max(0, Math.min(Dispenser.MAX_RUN, Math.min(first.size(), left() - reserve)));
      run.open(rules.stride.value(first.start), lent);
    }
  }

  private void closeRun() {
    long used = lent == 0 ? 0 : lent - run.close();
    issued += used;
    lent = 0;
    if (used > 0) {
      takeFirst(used);
    }
  }

  /** Takes one range. Returns the milliseconds until the next step, or -1 for none. */
  private long step() {
    try {
      synchronized (this) {
        if (isClosed) {
          return -1;
        }
        waiters.forEach(waiter -> waiter.isEarly = true);
      }
      return refill(counter.prepare());
    } catch (RuntimeException | LinkageError thrown) {
      return failed(NivisException.of(thrown));
    }
  }

  private long refill(long roomNow) {
    long step;
    long count;
    synchronized (this) {
      room = roomNow;
      refuseIfFull();
      long waiting = 0;
      for (Waiter waiter : waiters) {
        waiter.isEarly = true;
        waiting += Math.min(waiter.count, Long.MAX_VALUE - waiting);
      }
      if (room == 0 || (waiting == 0 && !wantsPrefetch)) {
        recovered();
        return -1;
      }
      long stored = counter.step();
      long now = host.clocks.mono();
      step =
          isLent
              ? issued - issuedAtGrant
              : steps.next(rules.leastStep(stored), rules.mostStep(stored), waiting, now);
      count = Math.min(room, rules.isStrict ? waiting : Math.max(step, waiting));
      isVoid = false;
    }
    Range range = counter.take(count);
    synchronized (this) {
      if (range == null || isVoid || isClosed) {
        // The first retry comes at once, since a changed mark is no failure.
        return setbacks++ == 0 ? 0 : pauseMs();
      }
      recovered();
      accept(range, step);
      return waiters.isEmpty() && !wantsPrefetch ? -1 : 0;
    }
  }

  private void accept(Range range, long step) {
    closeRun();
    if (!rules.isStrict) {
      steps.granted(step, host.clocks.mono());
      reserve = isLent ? range.size() / 2 + 1 : range.size() - range.size() / 10;
      issuedAtGrant = issued;
      wantsPrefetch = false;
    }
    // Ranges that touch are joined, so that one block can span both.
    boolean touches = !held.isEmpty() && held.getLast().end == range.start;
    if (touches) {
      held.getLast().end = range.end;
    } else if (range.size() > 0) {
      held.add(range);
    }
    for (int turns = waiters.size(); turns > 0; turns--) {
      Waiter waiter = waiters.remove();
      boolean isServed = (!rules.isStrict || waiter.isEarly) && serve(waiter);
      if (!isServed && isLent && waiter.isBlock && !touches && ++waiter.misses == MAX_MISSES) {
        waiter.completeExceptionally(
            INVALID_INPUT.error(
                "the servers lend no %d consecutive values; take them with nextIds, or raise their"
                    + " max_count and max_step",
                waiter.count));
      } else if (!isServed) {
        waiters.add(waiter);
      }
    }
    if (rules.isStrict) {
      held.clear();
    }
    openRun();
  }

  /** Refuses callers that want more values than remain. Trying the write would use them up. */
  private void refuseIfFull() {
    if (waiters.stream().anyMatch(waiter -> waiter.count > room)) {
      closeRun();
      for (Waiter waiter : waiters) {
        long left = room + (waiter.isBlock ? 0 : left());
        if (waiter.count > left) {
          waiter.completeExceptionally(full(left, waiter.count));
        }
      }
      waiters.removeIf(Waiter::isDone);
    }
  }

  private NivisException full(long left, long asked) {
    return EXHAUSTED.error(
        "it ends at %d and has room for %d more, not %d; %s",
        rules.end - 1,
        left,
        asked,
        rules.end == Long.MAX_VALUE
            ? "no integer is left, so continue in another table"
            : "the period is full, so wait for the next, or use a pattern with a wider {seq}");
  }

  private void recovered() {
    if (failure != null) {
      Words.LOG.info(label + ": the store grants again");
    }
    failure = null;
    setbacks = 0;
  }

  /** The store is asked again even if nobody waits, so that the status shows when it has healed. */
  private synchronized long failed(NivisException cause) {
    if (isEnded) {
      return -1;
    }
    if (failure == null && !isClosed) {
      Words.LOG.warning(label + ": " + cause.getMessage());
    }
    failure = cause;
    setbacks++;
    if (!cause.isRetryable()) {
      waiters.removeIf(waiter -> waiter.isEarly && waiter.completeExceptionally(cause));
    }
    return isRetired && waiters.isEmpty() ? -1 : pauseMs();
  }

  private long pauseMs() {
    long longestMs = !waiters.isEmpty() ? 250 : isLent ? 1000 : 5000;
    return setbacks == 0 ? 0 : Math.min(longestMs, 10L << Math.min(setbacks, 16));
  }

  @Override
  public synchronized void drop() {
    closeRun();
    held.clear();
    reserve = 0;
    wantsPrefetch = false;
    isVoid = true;
    stepIn.accept(0);
  }

  @Override
  public synchronized void end() {
    isEnded = true;
    close();
  }

  static NivisException ended() {
    return NOT_FOUND.error(
        "it is retired, and issues nothing more; a successor must start above every value in use,"
            + " with the same increment and offset, or begin with text that no old ID can begin"
            + " with");
  }

  /** Stops asking the store on its own account, unless callers wait. Says whether it did. */
  synchronized boolean retire() {
    isRetired = waiters.isEmpty();
    return isRetired;
  }

  synchronized Status status() {
    closeRun();
    long left = left();
    NivisException problem = isClosed ? NivisException.closed() : failure;
    if (isEnded) {
      problem = null;
    } else if (problem == null && room == 0 && left == 0) {
      problem = full(0, 1);
    }
    Status status =
        new Status(
            problem == null || left > 0, problem == null ? null : problem.in(label), -1, 0, left);
    status.issued = issued;
    return status;
  }

  synchronized void close() {
    isClosed = true;
    drop();
    NivisException cause = isEnded ? ended() : NivisException.closed();
    waiters.forEach(waiter -> waiter.completeExceptionally(cause));
    waiters.clear();
  }
}
