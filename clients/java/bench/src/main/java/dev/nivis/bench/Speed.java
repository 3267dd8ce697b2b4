package dev.nivis.bench;

import dev.nivis.Nivis;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import me.ahoo.cosid.segment.IdSegmentDistributor;
import me.ahoo.cosid.segment.SegmentChainId;
import me.ahoo.cosid.snowflake.MillisecondSnowflakeId;
import org.h2.jdbcx.JdbcDataSource;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.Blackhole;

/** The benchmarks that {@link Race} runs. Each JVM sees one generator, so its calls are inlined. */
@OutputTimeUnit(TimeUnit.NANOSECONDS)
public class Speed {
  /** One generator at its default settings, shared by all threads. */
  @State(Scope.Benchmark)
  public static class Shared {
    @Param("nivis")
    public String generator;

    LongSupplier ids;

    @Setup
    public void open() {
      ids =
          switch (generator) {
            case "nivis" -> nivis().snowflake("snowflake")::nextId;
            case "Hutool" -> new cn.hutool.core.lang.Snowflake(1, 1)::nextId;
            case "CosId" -> new MillisecondSnowflakeId(1)::generate;
            case "nivis-segment" -> nivis().segment("segment")::nextId;
            case "CosId-chain" -> chain(IdSegmentDistributor.DEFAULT_STEP)::generate;
            case "CosId-chain-1M" -> chain(1_000_000)::generate;
            default -> throw new IllegalArgumentException("no generator is named " + generator);
          };
    }

    private static Nivis nivis() {
      JdbcDataSource store = new JdbcDataSource();
      store.setURL("jdbc:h2:mem:ids;DB_CLOSE_DELAY=-1");
      return Nivis.open(store);
    }

    private static SegmentChainId chain(long step) {
      return new SegmentChainId(new InMemory(step, new AtomicLong()));
    }
  }

  /** A counter that costs CosId nothing, where nivis writes to H2. */
  private record InMemory(long step, AtomicLong maxId) implements IdSegmentDistributor {
    @Override
    public String getNamespace() {
      return "bench";
    }

    @Override
    public String getName() {
      return "ids";
    }

    @Override
    public long getStep() {
      return step;
    }

    @Override
    public long nextMaxId(long by) {
      return maxId.addAndGet(by);
    }
  }

  /** The size of one thread's bursts, and the pause before each. */
  @State(Scope.Thread)
  public static class Pace {
    @Param("2000")
    public int size;

    @Param("1")
    public int everyMs;

    /** Rare bursts alone would not get compiled in time. This makes no generator busy. */
    @Setup
    public void compile(Shared shared, Blackhole sink) {
      for (int round = 0; everyMs > 1 && round < 700; round++) {
        take(shared.ids, 2, sink);
        LockSupport.parkNanos(1_200_000);
      }
    }

    /** Threads wait for the same millisecond, so that their bursts meet. */
    @Setup(Level.Invocation)
    public void pause() {
      long due = (System.currentTimeMillis() / everyMs + 1) * everyMs;
      for (long leftMs; (leftMs = due - System.currentTimeMillis()) > 0; ) {
        if (leftMs > 1) {
          LockSupport.parkNanos(500_000);
        }
      }
    }
  }

  @Benchmark
  @BenchmarkMode(Mode.SampleTime)
  public void burst(Shared shared, Pace pace, Blackhole sink) {
    take(shared.ids, pace.size, sink);
  }

  @Benchmark
  @BenchmarkMode(Mode.AverageTime)
  public long steady(Shared shared) {
    return shared.ids.getAsLong();
  }

  private static void take(LongSupplier ids, int count, Blackhole sink) {
    for (int call = 0; call < count; call++) {
      sink.consume(ids.getAsLong());
    }
  }
}
