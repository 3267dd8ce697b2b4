package dev.nivis.spring;

import dev.nivis.Nivis;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnExpression;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/**
 * The health indicator {@code nivis}, which touches no store. Spring Boot 4 moved its interface.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnExpression(
    "${management.health.nivis.enabled:${management.health.defaults.enabled:true}}")
class HealthSupport {
  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HealthIndicator.class)
  static class Boot2And3 {
    @Bean
    @ConditionalOnMissingBean(name = "nivisHealthIndicator")
    HealthIndicator nivisHealthIndicator(ObjectProvider<Nivis> nivis) {
      return () -> {
        Readiness now = new Readiness(nivis.getObject());
        return Health.status(now.isReady ? "UP" : "DOWN").withDetails(now.details).build();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.health.contributor.HealthIndicator")
  static class Boot4 {
    @Bean
    @ConditionalOnMissingBean(name = "nivisHealthIndicator")
    org.springframework.boot.health.contributor.HealthIndicator nivisHealthIndicator(
        ObjectProvider<Nivis> nivis) {
      return () -> {
        Readiness now = new Readiness(nivis.getObject());
        return org.springframework.boot.health.contributor.Health.status(
                now.isReady ? "UP" : "DOWN")
            .withDetails(now.details)
            .build();
      };
    }
  }
}
