package dev.nivis.spring;

import dev.nivis.Gene;
import dev.nivis.Nivis;
import dev.nivis.Order;
import dev.nivis.Serial;
import dev.nivis.Snowflake;
import dev.nivis.Status;
import dev.nivis.Text;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.TimeGauge;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/**
 * Meters that Prometheus shows under the names of a nivis server's metrics, so that one dashboard
 * serves both. They are read when scraped, and cost a call nothing.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(MeterRegistry.class)
class MeterSupport {
  /**
   * It is no {@code MeterBinder}, since the registry would then need nivis, whose pool may need the
   * registry.
   */
  @Bean
  SmartInitializingSingleton nivisMeters(
      ObjectProvider<MeterRegistry> registries, ObjectProvider<Nivis> nivis) {
    return () -> registries.ifUnique(registry -> bind(registry, nivis.getObject()));
  }

  private static void bind(MeterRegistry registry, Nivis nivis) {
    Gauge.builder("nivis.ready", () -> new Readiness(nivis).isReady ? 1 : 0).register(registry);
    Gauge.builder("nivis.degraded", () -> new Readiness(nivis).isDegraded ? 1 : 0)
        .register(registry);
    nivis.onStart(
        name -> {
          Meters meters = new Meters(registry, name, () -> nivis.statuses().get(name));
          meters.gauge("nivis.generator.up", status -> status.isReady() ? 1 : 0);
          FunctionCounter.builder("nivis.ids", nivis, open -> open.statuses().get(name).issued())
              .tag("generator", name)
              .register(registry);
          Object generator = nivis.generator(name);
          boolean isFetched =
              generator instanceof Text
                  || generator instanceof Order
                  || generator instanceof Serial;
          if (isFetched && !nivis.servers().isEmpty()) {
            // It holds no grant, and a window of 0 would set off alerts.
            return;
          } else if (generator instanceof Snowflake
              || generator instanceof Gene
              || generator instanceof Order) {
            meters.time("nivis.lag", Status::lag);
            meters.time("nivis.lead", Status::lead);
            meters.time("nivis.window", Status::window);
            meters.time("nivis.window.left", Status::windowLeft);
            meters.time("nivis.layout.left", Status::layoutLeft);
          } else {
            meters.gauge("nivis.range.left", Status::left);
          }
        });
  }

  /** The meters of one generator. */
  private static final class Meters {
    private final MeterRegistry registry;
    private final String generator;
    private final Supplier<Status> status;

    Meters(MeterRegistry registry, String generator, Supplier<Status> status) {
      this.registry = registry;
      this.generator = generator;
      this.status = status;
    }

    void gauge(String name, Function<Status, Number> value) {
      Gauge.builder(name, () -> value.apply(status.get()))
          .tag("generator", generator)
          .register(registry);
    }

    void time(String name, Function<Status, Duration> value) {
      TimeGauge.builder(name, () -> value.apply(status.get()).toMillis(), TimeUnit.MILLISECONDS)
          .tag("generator", generator)
          .register(registry);
    }
  }
}
