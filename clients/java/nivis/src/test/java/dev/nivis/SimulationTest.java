package dev.nivis;

import static dev.nivis.NivisException.Code.CLOSED;
import static dev.nivis.NivisException.Code.UNAVAILABLE;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * Runs the real drivers, leases, counters and witness of several nodes on one thread, in virtual
 * time. The seed picks the settings and the faults: lost requests and replies, crashes, pauses,
 * clock steps and, where there is a witness, a store that goes back. Other nodes act between any
 * two calls to a store. No ID may come twice, and when the faults stop every node must issue again.
 *
 * <p>{@code NIVIS_SIM_SEED=S} replays one seed, and {@code NIVIS_SIM_SEEDS=N} runs N of them.
 */
class SimulationTest {
  @Test
  @Timeout(value = 1, unit = TimeUnit.HOURS)
  void noIdRepeatsAndEveryNodeRecovers() {
    Words.LOG.setUseParentHandlers(false);
    String one = System.getenv("NIVIS_SIM_SEED");
    long first = one == null ? 0 : Long.parseLong(one);
    long count =
        one != null ? 1 : Long.parseLong(System.getenv().getOrDefault("NIVIS_SIM_SEEDS", "100"));
    for (long seed = first; seed < first + count; seed++) {
      try {
        new World(seed).run();
      } catch (AssertionError | RuntimeException failure) {
        throw new AssertionError("replay with NIVIS_SIM_SEED=" + seed + ": " + failure, failure);
      }
    }
  }

  private static final class World {
    final SplittableRandom random;
    final MemoryStore store = new MemoryStore("store", () -> this.now);
    final MemoryStore witness;
    final Map<String, Settings> settings = new TreeMap<>();
    final Node[] nodes = new Node[3];

    /**
     * Who used each pair of a tick and a worker id. Sharing one is a fault even if no ID repeats.
     */
    final Map<Long, Node> owners = new HashMap<>();

    final Set<Long> values = new HashSet<>();
    final boolean isStrict;
    long now = ManualClock.START;
    double faultRate;
    long highestValue = -1;
    int depth;

    /** The one end that may lose writes, what it would go back to, and the store's identity. */
    final MemoryStore forgetful;

    Runnable backup;
    String storeId;

    World(long seed) {
      random = new SplittableRandom(seed);
      witness = random.nextBoolean() ? new MemoryStore("witness", () -> now) : null;
      forgetful = witness == null ? null : random.nextBoolean() ? store : witness;
      backup = forgetful == null ? null : forgetful.backup();
      isStrict = random.nextBoolean();
      Settings flake =
          Settings.kind("snowflake")
              .set(
                  "layout",
                  random.nextBoolean()
                      ? "time:41,worker:2,sequence:2"
                      : "time:41,sequence:2,worker:2")
              .set("tick", random.nextBoolean() ? "1ms" : "100ms")
              .set("window", "600ms")
              .set("max_lead", "100ms")
              .set("max_skew", "2s");
      settings.put("flake", flake);
      settings.put(
          "count",
          Settings.kind("segment")
              .set("ordering", isStrict ? "strict" : "trend")
              .set("step", 6)
              .set("max_step", 24)
              .set("increment", 1 + random.nextInt(2)));
    }

    void run() {
      nodes[0] = new Node(0);
      storeId = nodes[0].watch.identity.text("token");
      faultRate = random.nextDouble(0.15);
      for (int event = 0; event < 400; event++) {
        act();
      }
      faultRate = 0;
      heal();
    }

    boolean chance(double rate) {
      return random.nextDouble() < rate;
    }

    void act() {
      int at = random.nextInt(nodes.length);
      Node node = nodes[at];
      now += random.nextInt(chance(0.05) ? 1500 : 20);
      if (node == null
          || (!node.isBusy && node.isClosed && chance(0.2))
          || (!node.isBusy && chance(faultRate / 8))) {
        restart(at);
      } else if (chance(faultRate / 4)) {
        node.skewMs = chance(0.3) ? 0 : random.nextLong(-5000, 5000);
      } else if (chance(faultRate / 3)) {
        node.close();
      } else if (forgetful != null && chance(0.02)) {
        backup = chance(0.5) ? forgetful.backup() : backup;
        backup.run();
      } else if (chance(0.5)) {
        node.issue();
      } else {
        node.work();
      }
    }

    /** Crashes a node, unless it had closed, and starts another in its place. */
    void restart(int at) {
      if (depth == 0) {
        nodes[at] = null;
        depth++;
        try {
          nodes[at] = new Node(random.nextLong(-1500, 1500));
        } catch (NivisException refusal) {
          assertTrue(faultRate > 0, refusal.getMessage());
        } finally {
          depth--;
        }
      }
    }

    /** Nodes that still run must recover by themselves. */
    void heal() {
      for (int at = 0; at < nodes.length; at++) {
        if (nodes[at] == null || nodes[at].isClosed) {
          restart(at);
        }
        nodes[at].skewMs = 0;
        nodes[at].flakesIssued = nodes[at].valuesIssued = 0;
      }
      for (int round = 0;
          Arrays.stream(nodes).anyMatch(n -> n.flakesIssued < 20 || n.valuesIssued < 20);
          round++) {
        now += 50;
        for (Node node : nodes) {
          assertTrue(round < 600, () -> Arrays.toString(nodes));
          IntStream.range(0, 4).forEach(turn -> node.work());
          node.issue();
        }
      }
    }

    /** A store as one node reaches it. */
    Store faulty(Store real) {
      return (Store)
          Proxy.newProxyInstance(
              Store.class.getClassLoader(),
              new Class<?>[] {Store.class},
              (proxy, method, arguments) -> {
                if (method.getName().equals("address")) {
                  return real.address();
                }
                disturb();
                Object reply;
                try {
                  reply = method.invoke(real, arguments);
                } catch (InvocationTargetException e) {
                  throw e.getCause();
                }
                disturb();
                return reply;
              });
    }

    void disturb() {
      while (faultRate > 0 && depth < 3 && chance(0.08)) {
        depth++;
        act();
        depth--;
      }
      if (chance(faultRate / 8)) {
        throw UNAVAILABLE.error("the request or its reply was lost");
      }
    }

    private final class Chore implements LongConsumer {
      final LongSupplier step;
      long dueAt = Long.MAX_VALUE;

      Chore(LongSupplier step) {
        this.step = step;
      }

      @Override
      public void accept(long ms) {
        dueAt = ms < 0 ? dueAt : Math.min(dueAt, now + ms);
      }
    }

    private final class Node {
      final List<Chore> chores = new ArrayList<>();
      final Watch watch;
      final WindowDriver window;
      final Snowflake ids;
      final RangeDriver counter;
      final Stride stride;

      /** For each caller that waits, the highest value that anyone had when it came. */
      final Map<RangeDriver.Waiter, Long> waiting = new LinkedHashMap<>();

      long skewMs;
      long lastFlake = -1;
      long lastValue = -1;
      int flakesIssued;
      int valuesIssued;
      boolean isBusy;
      boolean isClosed;

      Node(long skew) {
        skewMs = skew;
        Scheduler scheduler =
            step -> {
              chores.add(new Chore(step));
              return chores.get(chores.size() - 1);
            };
        Host host =
            new Host(
                new Clocks(() -> now + skewMs, () -> now * 1_000_000),
                0,
                scheduler,
                scheduler,
                random::nextLong);
        Store reached =
            witness == null
                ? faulty(store)
                : new WitnessedStore(faulty(store), faulty(witness), host, storeId);
        watch = new Watch(reached, host, Region.NONE);
        Map<String, Settings> own = new TreeMap<>(settings);
        if (faultRate > 0 && chance(0.2)) {
          own.put("flake", own.get("flake").set("worker", 3));
        }
        boolean isPinned = own.get("flake").values.containsKey("worker");
        Source source =
            new StoreSource(watch, host, new Json().put("host", "sim").put("pid", 1), own, false);
        Recipe flake = source.define("flake", "snowflake");
        window = new WindowDriver(flake, source.lease(flake), host);
        ids = new Snowflake(window, flake.layout, others -> source.strangers(flake, others));
        Recipe count = source.define("count", "segment");
        counter = new RangeDriver(count, "count", source, host);
        stride = count.range.stride;
        scheduler.chore(watch::beat).accept(Watch.FIRST_BEAT_MS);
        window.start();
        // Two that are pinned to one id can never both issue, so they are replaced at the end.
        isClosed = isPinned;
      }

      void work() {
        List<Chore> due =
            chores.stream().filter(chore -> chore.dueAt <= now).collect(Collectors.toList());
        if (!isBusy && !due.isEmpty()) {
          Chore chore = due.get(random.nextInt(due.size()));
          isBusy = true;
          chore.dueAt = Long.MAX_VALUE;
          chore.accept(chore.step.getAsLong());
          isBusy = false;
          collect();
        }
      }

      void issue() {
        try {
          if (chance(0.2)) {
            window.tick();
          } else {
            window.stopTicking();
          }
          for (int call = random.nextInt(6); call >= 0; call--) {
            for (long id : chance(0.8) ? new long[] {ids.nextId()} : ids.nextIds(5)) {
              Node owner = owners.computeIfAbsent(id & ~ids.layout().sequenceMask, place -> this);
              assertTrue(owner == this, "two nodes used one worker id in one tick");
              assertTrue(id > lastFlake, "a Snowflake ID fell");
              lastFlake = id;
              flakesIssued++;
            }
          }
        } catch (NivisException refusal) {
          assertTrue(refusal.isRetryable() || refusal.code() == CLOSED, refusal.getMessage());
        }
        try {
          collect();
          if (chance(0.5)) {
            waiting.put(
                counter.ask(1 + random.nextInt(8), stride.isPlain() && chance(0.3)), highestValue);
            collect();
          } else {
            handOut(counter.next(), highestValue, lastValue);
          }
        } catch (NivisException refusal) {
          assertTrue(refusal.isRetryable() || refusal.code() == CLOSED, refusal.getMessage());
        }
      }

      void collect() {
        long ownBefore = lastValue;
        for (RangeDriver.Waiter waiter : new ArrayList<>(waiting.keySet())) {
          if (waiter.isDone()) {
            long before = waiting.remove(waiter);
            try {
              for (Counter.Range range : new Wait(0).on(waiter)) {
                LongStream.range(range.start, range.end)
                    .forEach(index -> handOut(stride.value(index), before, ownBefore));
              }
            } catch (NivisException refusal) {
              assertEquals(CLOSED, refusal.code(), refusal.getMessage());
            }
          }
        }
      }

      void handOut(long value, long highestBefore, long ownBefore) {
        assertTrue(values.add(value), "a counter's value came twice");
        assertTrue(value > ownBefore, "a counter's value fell");
        assertTrue(!isStrict || value > highestBefore, "a strict value was below an earlier one");
        lastValue = Math.max(lastValue, value);
        highestValue = Math.max(highestValue, value);
        valuesIssued++;
      }

      void close() {
        isClosed = true;
        window.close();
        counter.close();
      }

      @Override
      public String toString() {
        return flakesIssued
            + " IDs, "
            + window.status()
            + "; "
            + valuesIssued
            + " values, "
            + counter.status();
      }
    }
  }
}
