package dev.nivis.spring;

import dev.nivis.jackson.NivisJackson2Module;
import dev.nivis.jackson.NivisJackson3Module;
import java.util.regex.Pattern;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** Offers a module for each version of Jackson, which Spring Boot adds to its mappers. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty("nivis.json.ids-as-strings")
class JacksonSupport {
  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "com.fasterxml.jackson.databind.Module")
  static class Two {
    @Bean
    @ConditionalOnMissingBean
    NivisJackson2Module nivisJackson2Module(NivisProperties keys) {
      String names = keys.getJson().getIdNames();
      return names == null
          ? new NivisJackson2Module()
          : new NivisJackson2Module(Pattern.compile(names));
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "tools.jackson.databind.JacksonModule")
  static class Three {
    @Bean
    @ConditionalOnMissingBean
    NivisJackson3Module nivisJackson3Module(NivisProperties keys) {
      String names = keys.getJson().getIdNames();
      return names == null
          ? new NivisJackson3Module()
          : new NivisJackson3Module(Pattern.compile(names));
    }
  }
}
