package dev.nivis.spring;

import static dev.nivis.spring.NivisAutoConfiguration.LOG;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.config.GlobalConfig;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.mapper.Mapper;
import com.baomidou.mybatisplus.core.metadata.TableInfo;
import com.baomidou.mybatisplus.core.metadata.TableInfoHelper;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import dev.nivis.mybatis.NivisIdentifierGenerator;
import java.lang.reflect.Field;
import javax.sql.DataSource;
import org.apache.ibatis.session.SqlSessionFactory;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.ResolvableType;
import org.springframework.util.ReflectionUtils;

/**
 * Puts nivis behind {@code ASSIGN_ID} and {@code IdWorker}, unless the application has an {@code
 * IdentifierGenerator} bean.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(IdentifierGenerator.class)
class MyBatisPlusSupport {
  private static final String GENERATOR = "nivisIdentifierGenerator";

  @Bean(GENERATOR)
  @ConditionalOnMissingBean
  IdentifierGenerator nivisIdentifierGenerator(NivisIds ids) {
    return new NivisIdentifierGenerator(ids);
  }

  /**
   * A session factory that is built by hand ignores the bean, and even puts the stock generator
   * back into {@code IdWorker}.
   */
  @Bean
  static BeanPostProcessor nivisMyBatisPlusProcessor(NivisIds ids, ListableBeanFactory beans) {
    if (!beans.containsBeanDefinition(GENERATOR)) {
      return new BeanPostProcessor() {};
    }
    // IdWorker outlives this application, so it is not tied to it.
    IdentifierGenerator shared = entity -> NivisIds.shared().defaultNumbers().getAsLong();
    IdWorker.setIdentifierGenerator(shared);
    return new BeanPostProcessor() {
      @Override
      public Object postProcessAfterInitialization(Object bean, String name) {
        if (bean instanceof SqlSessionFactory
            && ((SqlSessionFactory) bean).getConfiguration() instanceof MybatisConfiguration) {
          GlobalConfig global =
              GlobalConfigUtils.getGlobalConfig(((SqlSessionFactory) bean).getConfiguration());
          if (global.getIdentifierGenerator() instanceof DefaultIdentifierGenerator) {
            global.setIdentifierGenerator(new NivisIdentifierGenerator(ids));
          }
          if (global.getIdentifierGenerator() instanceof NivisIdentifierGenerator) {
            IdWorker.setIdentifierGenerator(shared);
          }
        }
        return bean;
      }
    };
  }

  @Bean
  Orm nivisMyBatisPlus(ObjectProvider<SqlSessionFactory> factories) {
    return new Orm() {
      @Override
      public Class<?> factoryType() {
        return SqlSessionFactory.class;
      }

      @Override
      public void survey(ColumnCheck check) {
        for (SqlSessionFactory factory : factories) {
          if (factory.getConfiguration() instanceof MybatisConfiguration) {
            surveyTables((MybatisConfiguration) factory.getConfiguration(), check);
          }
        }
      }
    };
  }

  private static void surveyTables(MybatisConfiguration mybatis, ColumnCheck check) {
    IdentifierGenerator assigner =
        GlobalConfigUtils.getGlobalConfig(mybatis).getIdentifierGenerator();
    boolean isOurs = assigner instanceof NivisIdentifierGenerator;
    if (!isOurs) {
      LOG.warn(
          "ASSIGN_ID takes its IDs from the application's own "
              + assigner.getClass().getName()
              + ", not from nivis; remove that IdentifierGenerator to use nivis");
    }
    DataSource source = mybatis.getEnvironment().getDataSource();
    for (Class<?> mapper : mybatis.getMapperRegistry().getMappers()) {
      Class<?> entity = ResolvableType.forClass(mapper).as(Mapper.class).resolveGeneric(0);
      TableInfo table = entity == null ? null : TableInfoHelper.getTableInfo(entity);
      if (table == null || !table.havePK()) {
        continue;
      }
      Field key = ReflectionUtils.findField(entity, table.getKeyProperty());
      NivisId mark = key == null ? null : key.getAnnotation(NivisId.class);
      if (mark != null && table.getIdType() == IdType.AUTO) {
        throw new IllegalArgumentException(
            "@NivisId on "
                + entity.getName()
                + "."
                + key.getName()
                + ": MyBatis-Plus leaves a key of IdType.AUTO out of the insert; add @TableId(type = IdType.INPUT)");
      } else if (mark != null || (isOurs && table.getIdType() == IdType.ASSIGN_ID)) {
        if (mark == null) {
          // A default generator that cannot serve ASSIGN_ID is refused now, and not at the first
          // insert.
          check.ids.defaultNumbers();
        }
        check.add(
            mark == null ? "" : mark.value(),
            table.getTableName() + "." + table.getKeyColumn(),
            ColumnCheck.sql(source, table.getTableName(), table.getKeyColumn()));
      }
    }
  }
}
