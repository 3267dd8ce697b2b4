package dev.nivis.frameworks;

import static org.assertj.core.api.Assertions.assertThat;

import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongSupplier;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.ConfigurableApplicationContext;

/** Every framework is optional, so the starter must run on a class path that lacks them. */
public class AbsentFrameworksTest {
  public static class Application implements LongSupplier {
    @NivisId long id;

    @Override
    public long getAsLong() {
      try (ConfigurableApplicationContext context =
          new App()
              .keys(
                  "nivis.default-generator=segment",
                  "nivis.json.ids-as-strings=true",
                  "spring.datasource.type=org.springframework.jdbc.datasource.SimpleDriverDataSource")
              .start()) {
        context.getBean(NivisIds.class).fill(this);
        return id;
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"mybatis|HikariCP|jackson|micrometer-core", "mybatis-plus"})
  void itStartsWithout(String more) throws Exception {
    String absent =
        ".*("
            + more
            + "|hibernate|jpa|persistence-api|spring-orm|shardingsphere|dynamic-datasource|actuator|health|metrics|flyway|liquibase).*\\.jar";
    List<URL> path = new ArrayList<>();
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
      if (!new File(entry).getName().matches(absent)) {
        path.add(new File(entry).toURI().toURL());
      }
    }
    ClassLoader usual = Thread.currentThread().getContextClassLoader();
    try (URLClassLoader loader =
        new URLClassLoader(
            path.toArray(new URL[0]), ClassLoader.getSystemClassLoader().getParent())) {
      Thread.currentThread().setContextClassLoader(loader);
      assertThat(loader.getResource("com/baomidou/mybatisplus/core/toolkit/IdWorker.class"))
          .isNull();
      assertThat(
              ((LongSupplier)
                      loader.loadClass(Application.class.getName()).getConstructor().newInstance())
                  .getAsLong())
          .isEqualTo(1);
    } finally {
      Thread.currentThread().setContextClassLoader(usual);
    }
  }
}
