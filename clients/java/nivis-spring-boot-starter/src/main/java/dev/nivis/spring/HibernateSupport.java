package dev.nivis.spring;

import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import dev.nivis.hibernate.NivisGenerator;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.metamodel.EntityType;
import jakarta.persistence.metamodel.SingularAttribute;
import java.lang.reflect.AnnotatedElement;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.convert.support.DefaultConversionService;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;

/** Ties each JPA entity manager factory to the nivis of its own application. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(
    name = {
      "org.hibernate.generator.Generator",
      "org.springframework.orm.jpa.AbstractEntityManagerFactoryBean"
    })
class HibernateSupport {
  @Bean
  static BeanPostProcessor nivisHibernateProcessor(NivisIds ids) {
    return new BeanPostProcessor() {
      @Override
      public Object postProcessBeforeInitialization(Object bean, String name) {
        if (bean instanceof AbstractEntityManagerFactoryBean) {
          ((AbstractEntityManagerFactoryBean) bean)
              .getJpaPropertyMap()
              .putIfAbsent(NivisGenerator.IDS, ids);
        }
        return bean;
      }
    };
  }

  @Bean
  Orm nivisHibernate(ObjectProvider<EntityManagerFactory> factories) {
    return new Orm() {
      @Override
      public Class<?> factoryType() {
        return EntityManagerFactory.class;
      }

      @Override
      public void survey(ColumnCheck check) {
        for (EntityManagerFactory factory : factories) {
          factory
              .getMetamodel()
              .getEntities()
              .forEach(entity -> surveyEntity(factory, entity, check));
        }
      }
    };
  }

  private static void surveyEntity(
      EntityManagerFactory factory, EntityType<?> entity, ColumnCheck check) {
    check.ids.prepare(entity.getJavaType());
    for (SingularAttribute<?, ?> key : entity.getSingularAttributes()) {
      NivisId mark =
          key.isId() && key.getJavaMember() instanceof AnnotatedElement
              ? ((AnnotatedElement) key.getJavaMember()).getAnnotation(NivisId.class)
              : null;
      if (mark == null) {
        continue;
      }
      String query =
          String.format(
              "select e.%1$s from %2$s e where e.%1$s between ?1 and ?2 order by e.%1$s desc",
              key.getName(), entity.getName());
      Class<?> type = key.getJavaType();
      check.add(
          mark.value(),
          entity.getName() + "." + key.getName(),
          range -> {
            try (EntityManager manager = factory.createEntityManager()) {
              return manager
                  .createQuery(query)
                  .setParameter(
                      1, DefaultConversionService.getSharedInstance().convert(range.first(), type))
                  .setParameter(
                      2, DefaultConversionService.getSharedInstance().convert(range.last(), type))
                  .setMaxResults(ColumnCheck.ROWS)
                  .getResultList();
            }
          });
    }
  }
}
