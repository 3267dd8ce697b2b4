package dev.nivis.spring;

import dev.nivis.Nivis;
import dev.nivis.NivisIds;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfigureBefore;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.Role;
import org.springframework.core.env.Environment;

/**
 * Opens a {@link Nivis} on the application's database or on nivis servers, and joins it to the
 * frameworks that are present.
 *
 * <p>No framework's bean depends on the {@code Nivis} bean. They get a {@link NivisIds}, which
 * looks it up when the first ID is wanted. So Hibernate, MyBatis and a migration tool may start in
 * any order, without a circle.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty(name = "nivis.enabled", matchIfMissing = true)
@AutoConfigureBefore(
    name = "com.baomidou.mybatisplus.autoconfigure.IdentifierGeneratorAutoConfiguration")
@EnableConfigurationProperties(NivisProperties.class)
@Import({
  MyBatisSupport.class,
  MyBatisPlusSupport.class,
  HibernateSupport.class,
  JacksonSupport.class,
  HealthSupport.class,
  MeterSupport.class
})
public class NivisAutoConfiguration {
  static final Log LOG = LogFactory.getLog("dev.nivis.spring");

  /** Is called by Spring. */
  public NivisAutoConfiguration() {}

  @Bean
  Stores nivisStores(ConfigurableListableBeanFactory beans, NivisProperties keys) {
    return new Stores(beans, keys.isAllowLossyStore());
  }

  /** It waits for Flyway and Liquibase, which may make its tables, or insist on an empty schema. */
  @Bean
  @ConditionalOnMissingBean
  @DependsOnDatabaseInitialization
  Nivis nivis(NivisProperties keys, Stores stores, ObjectProvider<NivisCustomizer> customizers) {
    Nivis.Builder builder = keys.getServers() == null ? onStore(keys, stores) : onServers(keys);
    builder.timeout(keys.getTimeout());
    customizers.orderedStream().forEach(customizer -> customizer.customize(builder));
    Nivis nivis = builder.open();
    if (!nivis.servers().isEmpty()) {
      LOG.info("nivis borrows from " + String.join(", ", nivis.servers()));
      return nivis;
    }
    LOG.info(
        "nivis uses the store "
            + nivis.storeId()
            + ". IDs are unique only among the services on this store; nivis.store-id="
            + nivis.storeId()
            + " refuses any other.");
    return nivis;
  }

  private static Nivis.Builder onServers(NivisProperties keys) {
    if (!keys.storeKeys().isEmpty()) {
      throw new IllegalArgumentException(
          "with nivis.servers, the store and the generators are the servers' to configure; remove "
              + String.join(", ", keys.storeKeys()));
    }
    // Spring closes it at exit, and only after the last request.
    return Nivis.builder()
        .releaseAtExit(false)
        .servers(String.join(",", keys.getServers()))
        .token(keys.getToken())
        .authority(keys.getAuthority() == null ? null : keys.getAuthority().toPath());
  }

  private static Nivis.Builder onStore(NivisProperties keys, Stores stores) {
    // Falling back on the application's database could repeat the IDs of the servers meant.
    if (keys.getToken() != null || keys.getAuthority() != null) {
      throw new IllegalArgumentException(
          "nivis.token and nivis.authority are for servers; set nivis.servers, or remove them");
    }
    Nivis.Builder builder =
        Nivis.builder().builtins(keys.isBuiltins()).allowLossyStore(keys.isAllowLossyStore());
    builder.dataSource(
        stores.open(
            Stores.Role.STORE,
            keys.getDataSource(),
            keys.getStore(),
            keys.getUsername(),
            keys.getPassword()));
    if (keys.getWitnessDataSource() != null
        || keys.getWitness() != null
        || keys.getWitnessUsername() != null) {
      builder.witness(
          stores.open(
              Stores.Role.WITNESS,
              keys.getWitnessDataSource(),
              keys.getWitness(),
              keys.getWitnessUsername(),
              keys.getWitnessPassword()));
    }
    if (keys.getStoreId() != null) {
      builder.storeId(keys.getStoreId());
    }
    if (keys.getTable() != null) {
      builder.table(keys.getTable());
    }
    NivisProperties.Region region = keys.getRegion();
    if ((region.getIndex() == null) != (region.getCount() == null)) {
      throw new IllegalArgumentException(
          "set both nivis.region.index and nivis.region.count, or neither");
    } else if (region.getIndex() != null) {
      builder.region(region.getIndex(), region.getCount());
    }
    keys.getGenerators().forEach((name, generator) -> builder.generator(name, generator.settings));
    return builder;
  }

  /** Post-processors need it before Spring can bind {@link NivisProperties}. */
  @Bean
  @ConditionalOnMissingBean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static NivisIds nivisIds(BeanFactory beans, Environment environment) {
    String name =
        Binder.get(environment)
            .bind("nivis.default-generator", String.class)
            .orElse(new NivisProperties().getDefaultGenerator());
    return new NivisIds(() -> beans.getBean(Nivis.class), name);
  }

  /** Post-processors are made first, so even a bean that inserts rows as it starts finds nivis. */
  @Bean
  static BeanPostProcessor nivisSharing(NivisIds ids) {
    ids.share();
    return new BeanPostProcessor() {};
  }

  /** Runs before the application takes requests, so a wrong setting stops it there. */
  @Bean
  SmartInitializingSingleton nivisStartup(
      ConfigurableListableBeanFactory beans,
      NivisProperties keys,
      NivisIds ids,
      ObjectProvider<Orm> orms) {
    return () -> {
      boolean hasStore = beans.getBean(Nivis.class).servers().isEmpty();
      keys.getGenerators().keySet().forEach(ids::generator);
      ColumnCheck check = new ColumnCheck(ids);
      for (Orm orm : orms) {
        orm.survey(check);
        // Whatever writes through the ORM is then closed first, and can still insert as it closes.
        for (String nivis : beans.getBeanNamesForType(Nivis.class)) {
          for (String factory : beans.getBeanNamesForType(orm.factoryType())) {
            beans.registerDependentBean(nivis, factory);
          }
        }
      }
      keys.getIdColumns()
          .forEach(
              (generator, columns) ->
                  columns.forEach(column -> check.addListed(generator, column, beans)));
      if (keys.isCheckIdColumns() && hasStore) {
        check.run();
      } else if (keys.isCheckIdColumns()) {
        check.skip();
      }
    };
  }
}
