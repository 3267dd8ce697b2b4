package dev.nivis.hibernate;

import dev.nivis.NivisId;
import dev.nivis.NivisIds;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.util.EnumSet;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.generator.AnnotationBasedGenerator;
import org.hibernate.generator.BeforeExecutionGenerator;
import org.hibernate.generator.EventType;
import org.hibernate.generator.GeneratorCreationContext;

/**
 * What {@link NivisId} means to Hibernate 6.6 and 7, which makes one for each marked field. IDs are
 * known before the insert, so JDBC batching stays on.
 *
 * <p>Hibernate asks for the primary key in {@code persist}, and for other fields when it flushes.
 * Its first question fills them all, so where the primary key is marked, all are set at once.
 */
public final class NivisGenerator
    implements BeforeExecutionGenerator, AnnotationBasedGenerator<NivisId> {
  /**
   * The property of a session factory that holds its {@link NivisIds}. Without it, the shared one
   * is used.
   */
  public static final String IDS = "dev.nivis.ids";

  private static final long serialVersionUID = 1;

  private transient Field field;

  /** Is called by Hibernate. */
  public NivisGenerator() {}

  @Override
  public void initialize(NivisId mark, Member member, GeneratorCreationContext context) {
    field = (Field) member;
    field.setAccessible(true);
  }

  @Override
  public EnumSet<EventType> getEventTypes() {
    return EnumSet.of(EventType.INSERT);
  }

  @Override
  public boolean allowAssignedIdentifiers() {
    return true;
  }

  @Override
  public Object generate(
      SharedSessionContractImplementor session, Object entity, Object current, EventType event) {
    if (!field.getDeclaringClass().isInstance(entity)) {
      throw new IllegalArgumentException(
          "@NivisId on "
              + field
              + " is inside an embeddable or an id class; mark a field of the entity");
    }
    Object own = session.getFactory().getProperties().get(IDS);
    (own == null ? NivisIds.shared() : (NivisIds) own).fill(entity);
    try {
      return field.get(entity);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }
}
