package dev.nivis;

import static dev.nivis.NivisException.Code.CLOCK;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static dev.nivis.Words.quote;
import static dev.nivis.Words.span;
import static dev.nivis.Words.time;

import java.util.OptionalLong;
import java.util.concurrent.CountDownLatch;
import java.util.function.LongConsumer;

/**
 * Runs one time-based generator: callers on one side, a {@link Lease} on the other.
 *
 * <p>The IDs of the current tick lie open as a run in the {@link Dispenser}. A caller reads the
 * clock, and draws from the run if it was opened in this very millisecond. Otherwise it takes the
 * lock and opens the next. While the generator is busy, the {@link Ticker} does that once a
 * millisecond, and callers skip the clock.
 *
 * <ol>
 *   <li>The issuer counts an open run as issued, until closing it gives the rest back.
 *   <li>The run is closed before the issuer makes a span, gets a grant or is asked what it used.
 *   <li>Only {@link #step} calls the lease, on a background thread and outside the lock.
 * </ol>
 */
final class WindowDriver {
  /** Consecutive sequence numbers of one worker id in one tick. */
  static final class Span {
    final long tick;
    final long worker;
    final long sequence;
    final int count;

    Span(Issuer issuer) {
      tick = issuer.tick;
      worker = issuer.worker;
      sequence = issuer.sequence;
      count = (int) issuer.count;
    }
  }

  /** How often to look again while every worker id is taken. */
  private static final long LOOK_AGAIN_MS = 200;

  private static final long LONGEST_PAUSE_MS = 1000;

  private final Dispenser run;
  private final Clocks clocks;

  /** The reading of the wall clock at which the run was opened. */
  private volatile long openedAt;

  /** Whether the ticker keeps the run fresh. Only the ticker writes it. */
  private volatile boolean isTicking;

  private final String label;
  private final Layout layout;
  private final WindowRules rules;
  private final Lease lease;
  private final Host host;
  private final LongConsumer stepIn;

  /** Whether grants come from servers. Another may soon answer, so callers wait out a failure. */
  private final boolean isLent;

  // The lock on this object guards the rest.
  private final Timekeeper timekeeper;
  private final Issuer issuer;
  private long bitsOfWorker = -1;
  private long workerBits;
  private long drawn;
  private boolean hasBurst;
  private int quietLooks = Ticker.LINGER;
  private long issued;
  private boolean isRunOpen;
  private boolean isHurried;
  private boolean hasBegun;
  private boolean isGivingBack;
  private boolean isClosed;
  private CountDownLatch released = new CountDownLatch(1);
  private NivisException failure;
  private long pauseMs;

  /** Opens after the next step, and is then replaced. */
  private CountDownLatch changed = new CountDownLatch(1);

  WindowDriver(Recipe recipe, Lease lease, Host shared) {
    this.lease = lease;
    host = lease.host(shared);
    isLent = recipe.loan != null;
    label = "generator " + quote(recipe.name);
    layout = recipe.layout;
    rules = recipe.window;
    clocks = host.clocks;
    run = new Dispenser(layout == null ? 1 : Long.lowestOneBit(layout.sequenceMask));
    timekeeper = new Timekeeper(clocks, rules.maxSkewMs);
    issuer = new Issuer(rules, clocks, host.random());
    stepIn = host.leasing.chore(this::step);
  }

  /** Begins to claim a worker id. */
  void start() {
    stepIn.accept(0);
  }

  /** One ID of the layout, with a gene of 0. */
  long next() {
    if (isTicking || clocks.wall() == openedAt) {
      long id = run.draw();
      if (id != Dispenser.NONE) {
        return id;
      }
    }
    return nextUnderLock();
  }

  private long nextUnderLock() {
    for (Wait wait = null; ; ) {
      long waitMs;
      CountDownLatch signal;
      synchronized (this) {
        long now = timekeeper.now();
        // Another caller may have opened a run while this one waited for the lock.
        long id = timekeeper.reading == openedAt ? run.draw() : Dispenser.NONE;
        if (id != Dispenser.NONE) {
          return id;
        }
        waitMs = advance(now, Dispenser.MAX_RUN);
        if (waitMs == Issuer.TAKEN) {
          return openRun(1);
        }
        signal = expect(waitMs);
      }
      wait = await(wait, signal, waitMs);
    }
  }

  /** Between one and {@code wanted} IDs. */
  Span take(int wanted) {
    for (Wait wait = null; ; ) {
      long waitMs;
      CountDownLatch signal;
      synchronized (this) {
        waitMs = advance(timekeeper.now(), wanted);
        if (waitMs == Issuer.TAKEN) {
          return new Span(issuer);
        }
        signal = expect(waitMs);
      }
      wait = await(wait, signal, waitMs);
    }
  }

  /** Asks the issuer for a span, and fails if there is none and no grant is to be expected. */
  private long advance(long now, long wanted) {
    if (isClosed) {
      throw NivisException.closed();
    }
    closeRun();
    // Without a window, a borrower has no clock by which the issuer could judge.
    boolean isEmpty = isLent && issuer.grant == null && issuer.batch.left() == 0;
    long waitMs = isEmpty ? Issuer.NO_GRANT : issuer.take(now, wanted, failure == null);
    issued += waitMs == Issuer.TAKEN ? issuer.count : 0;
    if (waitMs == Issuer.NO_GRANT && failure != null && !(isLent && failure.isRetryable())) {
      throw failure.in(isLent ? label : label + " has no granted ID left within max_lag");
    }
    // Renewals keep their own time. They are hurried only after a burst, a suspend or a jump.
    if (isLate(now) || issuer.wantsBatch || timekeeper.isInDoubt()) {
      hurry();
    }
    return waitMs;
  }

  private boolean isLate(long now) {
    return issuer.grant != null && wantedHorizon(now) - issuer.grant.horizon > rules.windowMs / 2;
  }

  private void hurry() {
    if (!isHurried && failure == null) {
      isHurried = true;
      stepIn.accept(0);
    }
  }

  /** What a caller waits on. A borrower without a window asks again only when a caller needs it. */
  private CountDownLatch expect(long waitMs) {
    if (isLent && waitMs == Issuer.NO_GRANT) {
      hurry();
    }
    return changed;
  }

  private Wait await(Wait begun, CountDownLatch signal, long waitMs) {
    Wait wait = begun == null ? new Wait(host.timeoutMs) : begun;
    boolean isForGrant = waitMs == Issuer.NO_GRANT;
    if (!wait.on(signal, isForGrant ? LOOK_AGAIN_MS : waitMs)) {
      synchronized (this) {
        if (isLent && isForGrant) {
          throw (failure == null ? wait.unanswered() : failure).in(label);
        }
      }
      String what = isForGrant ? "a grant from the store" : "the clock to move " + span(waitMs);
      throw wait.timedOut(what).in(label);
    }
    return wait;
  }

  /** Opens the latest span as a run, without its first {@code kept} IDs, and returns its first. */
  private long openRun(int kept) {
    long spacing = Long.lowestOneBit(layout.sequenceMask);
    if (bitsOfWorker != issuer.worker) {
      bitsOfWorker = issuer.worker;
      workerBits = Layout.spread(issuer.worker, layout.workerMask);
    }
    long first = layout.timeBits(issuer.tick) | workerBits | issuer.sequence * spacing;
    run.open(first + kept * spacing, issuer.count - kept);
    isRunOpen = true;
    openedAt = timekeeper.reading;
    return first;
  }

  private void closeRun() {
    if (isRunOpen) {
      long unused = run.close();
      issuer.putBack(unused);
      issued -= unused;
      drawn += issuer.count;
      hasBurst |= issuer.count >= Ticker.BURST;
      isRunOpen = false;
    }
  }

  /** Whether ticking is worth its cost until the ticker's next look, which calls this each time. */
  synchronized boolean isBusy() {
    closeRun();
    quietLooks = drawn >= Ticker.STEADY || hasBurst ? 0 : Math.min(Ticker.LINGER, quietLooks + 1);
    drawn = 0;
    hasBurst = false;
    return quietLooks < Ticker.LINGER;
  }

  /** Opens a fresh run. From now on callers rely on this being repeated every millisecond. */
  synchronized void tick() {
    try {
      if (advance(timekeeper.now(), Dispenser.MAX_RUN) == Issuer.TAKEN) {
        openRun(0);
      }
    } catch (NivisException refusal) {
      // No run is open, so each caller meets the same refusal for itself.
      closeRun();
    }
    if (!isTicking) {
      isTicking = true;
    }
  }

  void stopTicking() {
    isTicking = false;
  }

  private long wantedHorizon(long now) {
    return Math.max(rules.tickOf(now), issuer.position()) + rules.windowMs;
  }

  /** Claims, renews or releases. Returns the milliseconds until the next step, or -1 for none. */
  private long step() {
    try {
      long nextMs = converse();
      synchronized (this) {
        if (failure != null) {
          Words.LOG.info(label + ": the store grants again");
        }
        failure = null;
        pauseMs = 0;
        signal();
      }
      return nextMs;
    } catch (RuntimeException | LinkageError thrown) {
      return failed(NivisException.of(thrown));
    }
  }

  private long converse() {
    boolean isEnding;
    boolean mustCompare;
    long firstUnused;
    CountDownLatch done;
    synchronized (this) {
      closeRun();
      isEnding = isClosed || isGivingBack;
      if (isGivingBack) {
        issuer.accept(null, 0);
        isGivingBack = isHurried = false;
      }
      done = released;
      timekeeper.now();
      mustCompare = timekeeper.needsComparing();
      firstUnused = issuer.firstUnused();
      lease.used(issued, firstUnused);
    }
    if (isEnding) {
      lease.release(firstUnused);
      done.countDown();
      return -1;
    }
    long askedAt = clocks.mono();
    OptionalLong sourceTime = mustCompare ? lease.sourceTime() : null;
    long now;
    long horizon;
    boolean isHeld;
    synchronized (this) {
      if (mustCompare) {
        timekeeper.compare(sourceTime, askedAt);
      }
      now = timekeeper.now();
      horizon = wantedHorizon(now);
      isHeld = issuer.grant != null;
    }
    Grant grant = isHeld ? lease.renew(horizon) : lease.claim(now, firstUnused);
    synchronized (this) {
      closeRun();
      issuer.accept(grant, timekeeper.now());
      // A server that would not reach further is not asked again at once.
      isHurried = timekeeper.isInDoubt() || (isLent && (grant == null || isLate(now)));
      if (grant == null) {
        return isHeld ? 0 : LOOK_AGAIN_MS;
      }
      hasBegun = true;
      if (grant.batch != null) {
        return -1;
      }
      return isHurried ? Math.min(LONGEST_PAUSE_MS, rules.sixthMs()) : rules.sixthMs();
    }
  }

  private long failed(NivisException cause) {
    boolean isNews;
    long nextMs;
    synchronized (this) {
      isNews = failure == null;
      failure = cause;
      pauseMs = Math.min(Math.max(25, 2 * pauseMs), Math.min(LONGEST_PAUSE_MS, rules.sixthMs()));
      nextMs = isClosed && !cause.isRetryable() ? -1 : pauseMs;
      signal();
      if (nextMs < 0) {
        released.countDown();
      }
    }
    if (isNews) {
      Words.LOG.warning(label + ": " + cause.getMessage());
    }
    return nextMs;
  }

  private void signal() {
    changed.countDown();
    changed = new CountDownLatch(1);
  }

  /**
   * Waits for the first grant. An outage is waited out for the timeout. While all worker ids are
   * taken, the lease decides how long that is worth waiting for.
   */
  void awaitFirstGrant() {
    for (Wait wait = new Wait(host.timeoutMs); ; ) {
      CountDownLatch signal;
      synchronized (this) {
        if (isClosed) {
          throw NivisException.closed();
        } else if (hasBegun) {
          return;
        } else if (failure != null && (failure.code() != UNAVAILABLE || wait.isOver())) {
          throw failure;
        }
        signal = changed;
      }
      Wait step = new Wait(Math.max(host.timeoutMs, Host.LONGEST_START_MS));
      if (!step.on(signal, Long.MAX_VALUE) || step.isOver()) {
        throw step.timedOut("a grant from the store");
      }
    }
  }

  synchronized Status status() {
    closeRun();
    long now = timekeeper.now();
    Status status = readiness(now);
    status.issued = issued;
    status.leadMs = Math.max(0, issuer.position() - now);
    status.windowMs = rules.windowMs;
    status.windowLeftMs = issuer.grant == null ? 0 : Math.max(0, issuer.grant.horizon - now);
    status.layoutLeftMs = Math.max(0, rules.end - now);
    return status;
  }

  private Status readiness(long now) {
    Grant grant = issuer.grant;
    if (isLent && grant == null && !isClosed) {
      issuer.batch.first(clocks.mono());
      long left = issuer.batch.left();
      return new Status(failure == null || left > 0, failure, -1, 0, left);
    } else if (isClosed || grant == null) {
      NivisException seeking = UNAVAILABLE.error("it is waiting for a grant from the store");
      NivisException problem = failure == null ? seeking : failure;
      return new Status(false, isClosed ? NivisException.closed() : problem, -1, 0, 0);
    }
    long next = issuer.nextTick(now);
    boolean isOver = Math.max(next, now) >= rules.end;
    NivisException problem = isOver ? rules.ranOut() : failure;
    if (problem == null && timekeeper.isInDoubt()) {
      problem =
          CLOCK.error("the clock jumped to %s, and is not followed", time(timekeeper.reading));
    }
    long left = (long) ((double) (grant.horizon - next) / rules.tickMs * rules.sequences);
    long lagMs = Math.max(0, rules.tickOf(now) - next);
    return new Status(issuer.isReady(now) && !isOver, problem, grant.worker, lagMs, left);
  }

  /** Stops issuing for good. The latch opens once the worker id has been given back. */
  synchronized CountDownLatch close() {
    isClosed = true;
    closeRun();
    signal();
    return release();
  }

  /** Gives back a lent worker id, and stays open: a later call borrows another. */
  synchronized CountDownLatch giveBack() {
    isGivingBack = true;
    return isClosed ? released : release();
  }

  private CountDownLatch release() {
    // An exit and a close may come together, and then both wait for one release.
    if (isLent && isReleased()) {
      released = new CountDownLatch(1);
    }
    stepIn.accept(0);
    return released;
  }

  synchronized boolean isReleased() {
    return released.getCount() == 0;
  }
}
