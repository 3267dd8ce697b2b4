package dev.nivis.mybatis;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import dev.nivis.NivisIds;

/**
 * Gives MyBatis-Plus the IDs of the default generator. Once it is in a {@code GlobalConfig}, it
 * serves the entities with {@code IdType.ASSIGN_ID}, and the static calls of {@code IdWorker}.
 */
public final class NivisIdentifierGenerator implements IdentifierGenerator {
  private final NivisIds ids;

  /** Makes one for {@code GlobalConfig.setIdentifierGenerator}. */
  public NivisIdentifierGenerator(NivisIds ids) {
    this.ids = ids;
  }

  @Override
  public Long nextId(Object entity) {
    return ids.defaultNumbers().getAsLong();
  }
}
