package dev.nivis.spring;

import com.zaxxer.hikari.HikariDataSource;
import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Wrapper;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import javax.sql.DataSource;
import org.springframework.beans.factory.NoSuchBeanDefinitionException;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * Finds the databases of the store and the witness, and refuses those that cannot serve as one.
 *
 * <p>Callers wait for IDs while they hold the application's connections, so nivis must never wait
 * for one of those. It gets a small copy of a Hikari pool, and takes nothing from the original,
 * even after a failover. From a pool of another make it keeps one connection.
 */
final class Stores implements AutoCloseable {
  /** A database, and the keys that choose it. */
  enum Role {
    STORE("nivis.data-source", "nivis.store", "nivis."),
    WITNESS("nivis.witness-data-source", "nivis.witness", "nivis.witness-");

    final String beanKey;
    final String urlKey;
    final String account;

    Role(String beanKey, String urlKey, String prefix) {
      this.beanKey = beanKey;
      this.urlKey = urlKey;
      account = prefix + "username and " + prefix + "password";
    }

    IllegalStateException refusal(String problem, Throwable cause) {
      return new IllegalStateException(
          problem
              + "; set "
              + urlKey
              + " to the JDBC URL of one primary database, with "
              + account
              + ", or set "
              + beanKey
              + " to the name of a plain DataSource bean",
          cause);
    }
  }

  /** Data sources and connections that choose a database for each thread or statement. */
  private static final List<String> ROUTERS =
      Arrays.asList(
          "org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource",
          "com.baomidou.dynamic.datasource.ds.AbstractRoutingDataSource",
          "org.apache.shardingsphere.driver.jdbc.core.datasource.ShardingSphereDataSource",
          "org.apache.shardingsphere.driver.jdbc.core.connection.ShardingSphereConnection");

  private final ConfigurableListableBeanFactory beans;
  private final boolean allowsLossy;
  private final List<Runnable> closers = new ArrayList<>();

  Stores(ConfigurableListableBeanFactory beans, boolean allowsLossy) {
    this.beans = beans;
    this.allowsLossy = allowsLossy;
  }

  DataSource open(Role role, String bean, String url, String username, String password) {
    if (url == null && (username != null || password != null)) {
      throw role.refusal("there is an account and no URL", null);
    } else if (url != null && bean != null) {
      throw role.refusal("both a URL and a bean are given", null);
    } else if (url != null && !url.startsWith("jdbc:")) {
      throw role.refusal(role.urlKey + " does not begin with jdbc:", null);
    }
    try {
      DataSource source =
          url == null
              ? beside(role, find(role, bean))
              : new OwnConnections(() -> DriverManager.getConnection(url, username, password));
      try (Connection connection = source.getConnection()) {
        refuseRouter(role, connection);
        if (!allowsLossy
            && String.valueOf(connection.getMetaData().getURL())
                .matches("(?is)jdbc:h2:(.*/)?mem[a-z]*:.*")) {
          throw new IllegalStateException(
              "the database for nivis is in memory, so it forgets what it granted, and other instances cannot see it; set nivis.allow-lossy-store=true for a test, or point "
                  + role.urlKey
                  + " at a database server");
        }
      }
      return source;
    } catch (SQLException failure) {
      // Unlike a driver's own messages, DriverManager's holds the URL, and so perhaps a password.
      boolean lacksDriver = String.valueOf(failure.getMessage()).startsWith("No suitable driver");
      throw lacksDriver
          ? new IllegalStateException(
              "no JDBC driver takes the URL in " + role.urlKey + "; correct it, or add the driver")
          : new IllegalStateException(
              "nivis could not connect to its database: " + failure.getMessage(), failure);
    }
  }

  private DataSource find(Role role, String name) {
    try {
      String bean = name != null ? name : beans.resolveNamedBean(DataSource.class).getBeanName();
      DataSource source = beans.getBean(bean, DataSource.class);
      // So the worker ids are given back before the pool closes.
      beans.registerDependentBean(bean, "nivis");
      return source;
    } catch (NoSuchBeanDefinitionException e) {
      throw role.refusal(
          "nivis needs "
              + (name == null ? "one DataSource" : "the DataSource \"" + name + "\"")
              + ", and the application has "
              + Arrays.toString(beans.getBeanNamesForType(DataSource.class)),
          e);
    }
  }

  /** A way to the database of {@code source} that leaves the application a connection. */
  private DataSource beside(Role role, DataSource source) throws SQLException {
    refuseRouter(role, source);
    if (wraps(source, "com.zaxxer.hikari.HikariDataSource")) {
      return Hikari.copy(role, source, closers);
    }
    // The limit has the first name in Druid and Tomcat, and the second in DBCP.
    for (String getter : Arrays.asList("getMaxActive", "getMaxTotal")) {
      Method limit = ReflectionUtils.findMethod(source.getClass(), getter);
      if (limit != null && Integer.valueOf(1).equals(ReflectionUtils.invokeMethod(limit, source))) {
        throw role.refusal(
            "nivis keeps a connection, and the pool has only one. Raise its size to 2, or leave it to the application",
            null);
      }
    }
    return source;
  }

  private static void refuseRouter(Role role, Wrapper wrapper) throws SQLException {
    for (String router : ROUTERS) {
      if (wraps(wrapper, router)) {
        throw role.refusal(
            "the DataSource routes or shards (it has a "
                + ClassUtils.getShortName(router)
                + "), so grants could reach different databases, and IDs would repeat",
            null);
      }
    }
  }

  private static boolean wraps(Wrapper wrapper, String className) throws SQLException {
    ClassLoader loader = Stores.class.getClassLoader();
    if (!ClassUtils.isPresent(className, loader)) {
      return false;
    }
    Class<?> type = ClassUtils.resolveClassName(className, loader);
    return type.isInstance(wrapper) || wrapper.isWrapperFor(type);
  }

  @Override
  public void close() {
    closers.forEach(Runnable::run);
  }

  /** A class of its own, so that Hikari may be absent. */
  private static final class Hikari {
    static DataSource copy(Role role, DataSource source, List<Runnable> closers)
        throws SQLException {
      HikariDataSource theirs =
          source instanceof HikariDataSource
              ? (HikariDataSource) source
              : source.unwrap(HikariDataSource.class);
      if (theirs.getDataSource() != null) {
        refuseRouter(role, theirs.getDataSource());
      }
      HikariDataSource ours = new HikariDataSource();
      closers.add(ours::close);
      theirs.copyStateTo(ours);
      ours.setPoolName(role.urlKey);
      // One connection is kept for good, which is no leak. The other replaces it when it breaks.
      ours.setMaximumPoolSize(2);
      ours.setMinimumIdle(0);
      ours.setLeakDetectionThreshold(0);
      ours.setAutoCommit(true);
      ours.setRegisterMbeans(false);
      ours.setHealthCheckRegistry(null);
      if (ours.getMetricRegistry() != null) {
        ours.setMetricRegistry(null);
      } else {
        ours.setMetricsTrackerFactory(null);
      }
      return new OwnConnections(
          () -> {
            // Credentials may be rotated while the application runs.
            ours.setUsername(theirs.getUsername());
            ours.setPassword(theirs.getPassword());
            // nivis asks again only when it distrusts its connection, which the pool may still
            // think good.
            if (ours.getHikariPoolMXBean() != null) {
              ours.getHikariPoolMXBean().softEvictConnections();
            }
            return ours.getConnection();
          });
    }
  }
}
