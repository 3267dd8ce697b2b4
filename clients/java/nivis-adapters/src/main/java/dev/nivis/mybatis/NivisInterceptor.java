package dev.nivis.mybatis;

import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.ibatis.executor.Executor;
import org.apache.ibatis.mapping.MappedStatement;
import org.apache.ibatis.mapping.SqlCommandType;
import org.apache.ibatis.plugin.Interceptor;
import org.apache.ibatis.plugin.Intercepts;
import org.apache.ibatis.plugin.Invocation;
import org.apache.ibatis.plugin.Signature;

/**
 * Fills the {@link NivisId} fields of an insert's arguments, in MyBatis and MyBatis-Plus. It looks
 * inside collections, arrays and maps, but not inside other objects. It runs before the SQL is put
 * together, so a test such as {@code <if test="id != null">} sees the ID.
 */
@Intercepts(
    @Signature(
        type = Executor.class,
        method = "update",
        args = {MappedStatement.class, Object.class}))
public final class NivisInterceptor implements Interceptor {
  private final NivisIds ids;

  /** Makes one for {@code Configuration.addInterceptor}. */
  public NivisInterceptor(NivisIds ids) {
    this.ids = ids;
  }

  @Override
  public Object intercept(Invocation invocation) throws Throwable {
    Object[] arguments = invocation.getArgs();
    if (((MappedStatement) arguments[0]).getSqlCommandType() == SqlCommandType.INSERT) {
      List<Object> entities = new ArrayList<>();
      collect(arguments[1], entities, Collections.newSetFromMap(new IdentityHashMap<>()));
      ids.fillAll(entities);
    }
    return invocation.proceed();
  }

  /** MyBatis passes each argument under several names, so {@code seen} skips the repeats. */
  private static void collect(Object value, List<Object> entities, Set<Object> seen) {
    if (!seen.add(value)) {
      return;
    }
    entities.add(value);
    Collection<?> inside =
        value instanceof Map
            ? ((Map<?, ?>) value).values()
            : value instanceof Collection
                ? (Collection<?>) value
                : value instanceof Object[]
                    ? Arrays.asList((Object[]) value)
                    : Collections.emptyList();
    inside.forEach(item -> collect(item, entities, seen));
  }
}
