package dev.nivis;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** A field that is marked {@link NivisId}, and the way to its key. */
final class IdField {
  private static final Map<Class<?>, Function<BigInteger, Object>> NUMBERS = new HashMap<>();

  static {
    NUMBERS.put(long.class, BigInteger::longValueExact);
    NUMBERS.put(Long.class, BigInteger::longValueExact);
    NUMBERS.put(int.class, BigInteger::intValueExact);
    NUMBERS.put(Integer.class, BigInteger::intValueExact);
    NUMBERS.put(BigInteger.class, number -> number);
    NUMBERS.put(BigDecimal.class, BigDecimal::new);
  }

  /** The marked fields of a class, each after any that is its key. */
  static final ClassValue<List<IdField>> OF =
      new ClassValue<List<IdField>>() {
        @Override
        protected List<IdField> computeValue(Class<?> entity) {
          List<IdField> found = new ArrayList<>();
          for (Class<?> type = entity; type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
              if (field.isAnnotationPresent(NivisId.class)) {
                found.add(new IdField(entity, field));
              }
            }
          }
          return keysFirst(found);
        }
      };

  private interface Getter {
    Object get(Object owner) throws ReflectiveOperationException;
  }

  final NivisId mark;
  private final Field field;
  private final List<Getter> keyPath = new ArrayList<>();

  private IdField(Class<?> entity, Field field) {
    this.field = field;
    mark = field.getAnnotation(NivisId.class);
    boolean holdsIds = field.getType() == String.class || NUMBERS.containsKey(field.getType());
    if (!holdsIds || Modifier.isStatic(field.getModifiers())) {
      throw error(
          "it cannot hold an ID; mark an instance field of Long, Integer, BigInteger, BigDecimal or String",
          null);
    }
    field.setAccessible(true);
    Class<?> owner = entity;
    for (String name : mark.key().isEmpty() ? new String[0] : mark.key().split("\\.", -1)) {
      owner = addStep(owner, name);
    }
  }

  /** A getter comes first, since the fields of a lazily loaded entity are empty. */
  private Class<?> addStep(Class<?> owner, String name) {
    for (Method method : owner.getMethods()) {
      if (method.getParameterCount() == 0
          && !method.isBridge()
          && method.getName().equalsIgnoreCase("get" + name)) {
        method.setAccessible(true);
        keyPath.add(method::invoke);
        return method.getReturnType();
      }
    }
    for (Class<?> type = owner; type != null; type = type.getSuperclass()) {
      for (Field step : type.getDeclaredFields()) {
        if (step.getName().equals(name)) {
          step.setAccessible(true);
          keyPath.add(step::get);
          return step.getType();
        }
      }
    }
    throw error(
        owner.getSimpleName()
            + " has no property \""
            + name
            + "\"; as `key`, name a Java field, not a column",
        null);
  }

  private static List<IdField> keysFirst(List<IdField> waiting) {
    List<IdField> sorted = new ArrayList<>();
    while (!waiting.isEmpty()) {
      int before = waiting.size();
      for (Iterator<IdField> each = waiting.iterator(); each.hasNext(); ) {
        IdField next = each.next();
        if (waiting.stream().noneMatch(other -> other.field.getName().equals(next.mark.key()))) {
          sorted.add(next);
          each.remove();
        }
      }
      if (waiting.size() == before) {
        throw waiting
            .get(0)
            .error("its key waits for an ID in a circle; choose another `key`", null);
      }
    }
    return sorted;
  }

  boolean isEmpty(Object entity) {
    Object value = read(field::get, entity);
    return value == null
        || value.equals("")
        || (field.getType().isPrimitive() && ((Number) value).longValue() == 0);
  }

  /** The key as text, or null if the mark names none. */
  String key(Object entity) {
    Object value = entity;
    for (Getter step : keyPath) {
      value = read(step, value);
      if (value == null) {
        throw error("its key " + mark.key() + " is null; set it before the insert", null);
      }
    }
    return keyPath.isEmpty()
        ? null
        : value instanceof Enum ? ((Enum<?>) value).name() : value.toString();
  }

  private Object read(Getter getter, Object owner) {
    try {
      return getter.get(owner);
    } catch (ReflectiveOperationException e) {
      throw error("it or its key could not be read", e);
    }
  }

  void set(Object entity, Object id) {
    try {
      field.set(entity, field.getType() == String.class ? id.toString() : number(id.toString()));
    } catch (IllegalAccessException e) {
      throw error(
          "it cannot be written; make the entity a class with a field that is not final", e);
    } catch (ArithmeticException | NumberFormatException e) {
      throw error(
          "the ID "
              + id
              + " does not fit a "
              + field.getType().getSimpleName()
              + "; make the field a "
              + (id instanceof Long ? "Long" : "String"),
          e);
    }
  }

  private Object number(String id) {
    BigInteger number = new BigInteger(id);
    if (!number.toString().equals(id)) {
      throw new NumberFormatException("a number would drop the start of " + id);
    }
    return NUMBERS.get(field.getType()).apply(number);
  }

  IllegalArgumentException error(String problem, Throwable cause) {
    return new IllegalArgumentException(
        "@NivisId on "
            + field.getDeclaringClass().getName()
            + "."
            + field.getName()
            + ": "
            + problem,
        cause);
  }
}
