package dev.nivis.spring;

import dev.nivis.NivisIds;
import dev.nivis.mybatis.NivisInterceptor;
import java.util.Optional;
import org.apache.ibatis.mapping.MappedStatement;
import org.apache.ibatis.mapping.SqlCommandType;
import org.apache.ibatis.session.SqlSessionFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/**
 * Makes {@code NivisId} work in every session factory of MyBatis or MyBatis-Plus, those built by
 * hand included.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(SqlSessionFactory.class)
class MyBatisSupport {
  @Bean
  static BeanPostProcessor nivisMyBatisProcessor(NivisIds ids) {
    return new BeanPostProcessor() {
      @Override
      public Object postProcessAfterInitialization(Object bean, String name) {
        if (bean instanceof SqlSessionFactory) {
          org.apache.ibatis.session.Configuration mybatis =
              ((SqlSessionFactory) bean).getConfiguration();
          if (mybatis.getInterceptors().stream().noneMatch(NivisInterceptor.class::isInstance)) {
            mybatis.addInterceptor(new NivisInterceptor(ids));
          }
        }
        return bean;
      }
    };
  }

  @Bean
  Orm nivisMyBatis(ObjectProvider<SqlSessionFactory> factories) {
    return new Orm() {
      @Override
      public Class<?> factoryType() {
        return SqlSessionFactory.class;
      }

      /**
       * Plain MyBatis knows no tables, and knows an entity only where it is an insert's one
       * argument.
       */
      @Override
      public void survey(ColumnCheck check) {
        for (SqlSessionFactory factory : factories) {
          // The collection also holds markers for the short names that are ambiguous.
          for (Object each : factory.getConfiguration().getMappedStatements()) {
            if (each instanceof MappedStatement
                && ((MappedStatement) each).getSqlCommandType() == SqlCommandType.INSERT) {
              Optional.ofNullable(((MappedStatement) each).getParameterMap().getType())
                  .ifPresent(check.ids::prepare);
            }
          }
        }
      }
    };
  }
}
