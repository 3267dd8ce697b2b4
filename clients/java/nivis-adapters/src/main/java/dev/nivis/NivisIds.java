package dev.nivis;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/**
 * Gives frameworks their IDs: it finds a generator by name alone, and fills the fields that are
 * marked {@link NivisId}. Every adapter works through one. The Spring Boot starter makes it; an
 * application without the starter writes:
 *
 * <pre>{@code
 * NivisIds ids = new NivisIds(() -> nivis, "snowflake").share();
 * }</pre>
 */
public final class NivisIds implements AutoCloseable {
  private static final Deque<NivisIds> SHARED = new ConcurrentLinkedDeque<>();

  private final Supplier<Nivis> opener;
  private final String defaultGenerator;
  private volatile Nivis nivis;

  /**
   * Makes one, and touches no store.
   *
   * @param nivis is first called when an ID is wanted, so a framework may start before the store
   * @param defaultGenerator the generator for whoever names none
   */
  public NivisIds(Supplier<Nivis> nivis, String defaultGenerator) {
    opener = nivis;
    this.defaultGenerator = defaultGenerator;
  }

  /**
   * Makes this the {@link #shared()} one until it is closed or another is shared, and returns it.
   */
  public NivisIds share() {
    SHARED.push(this);
    return this;
  }

  /**
   * Returns the one that was shared last and is still open. It serves the frameworks that make
   * their own adapters, and cannot be handed one.
   */
  public static NivisIds shared() {
    NivisIds last = SHARED.peek();
    if (last == null) {
      throw new IllegalStateException(
          "nivis is not running; add nivis-spring-boot-starter (in a test slice, with @ImportAutoConfiguration(NivisAutoConfiguration.class)), or call NivisIds.share()");
    }
    return last;
  }

  /** Stops sharing it. The {@link Nivis} stays open. */
  @Override
  public void close() {
    SHARED.removeIf(this::equals);
  }

  /** Returns {@code generator}, or the name of the default generator if that is empty. */
  public String name(String generator) {
    return generator.isEmpty() ? defaultGenerator : generator;
  }

  /** Returns what {@link Nivis#generator} does. An empty name means the default generator. */
  public Object generator(String name) {
    if (nivis == null) {
      nivis = opener.get();
    }
    return nivis.generator(name(name));
  }

  /** Returns the IDs of the default generator, which must give numbers and need no key. */
  public LongSupplier defaultNumbers() {
    Object generator = generator("");
    if (generator instanceof Snowflake) {
      return ((Snowflake) generator)::nextId;
    } else if (generator instanceof Segment) {
      return ((Segment) generator)::nextId;
    }
    throw new IllegalArgumentException(
        "the default generator \""
            + defaultGenerator
            + "\" gives text or needs a key; make a snowflake or a segment the default, and use this one through @NivisId");
  }

  /**
   * Returns IDs of a generator of any kind: each a {@code Long}, or a {@code String} if they are
   * order numbers, serials or {@link Text}.
   *
   * @param key the key as text, or null for none
   */
  public List<Comparable<?>> next(String name, String key, int count) {
    Object generator = generator(name);
    checkKey(name, key != null);
    if (generator instanceof Serial) {
      return new ArrayList<>(((Serial) generator).nextIds(key, count));
    } else if (generator instanceof Text) {
      return new ArrayList<>(((Text) generator).nextIds(key, count));
    } else if (generator instanceof Order) {
      Order order = (Order) generator;
      return new ArrayList<>(
          key == null ? order.nextIds(count) : order.nextIds(number(key), count));
    }
    long[] ids =
        generator instanceof Gene
            ? ((Gene) generator).nextIds(number(key), count)
            : generator instanceof Segment
                ? ((Segment) generator).nextIds(count)
                : ((Snowflake) generator).nextIds(count);
    return Arrays.stream(ids).boxed().collect(Collectors.toList());
  }

  private void checkKey(String name, boolean hasKey) {
    Object generator = generator(name);
    if (generator instanceof Gene && !hasKey) {
      throw new IllegalArgumentException(
          "the gene \""
              + name(name)
              + "\" needs a key; mark the field like @NivisId(value = \""
              + name(name)
              + "\", key = \"userId\")");
    } else if (hasKey && (generator instanceof Snowflake || generator instanceof Segment)) {
      throw new IllegalArgumentException(
          "the generator \""
              + name(name)
              + "\" takes no key; remove `key`, or use a generator of the kind gene");
    }
  }

  /** Reads a key or an ID as a gene does: as 64 bits, with or without a sign. */
  public static long number(Object value) {
    String text = String.valueOf(value);
    try {
      return text.startsWith("-") ? Long.parseLong(text) : Long.parseUnsignedLong(text);
    } catch (NumberFormatException e) {
      throw new IllegalArgumentException(
          "\"" + text + "\" is no whole number of 64 bits; use a numeric id as the key", e);
    }
  }

  /** Starts the generators of a class, so that a wrong mark is found before the first insert. */
  public void prepare(Class<?> entity) {
    for (IdField field : IdField.OF.get(entity)) {
      try {
        checkKey(field.mark.value(), !field.mark.key().isEmpty());
      } catch (IllegalArgumentException | NivisException problem) {
        throw field.error(problem.getMessage(), problem);
      }
    }
  }

  /** Fills the empty {@link NivisId} fields of an entity. Any other object is left alone. */
  public void fill(Object entity) {
    fillAll(Collections.singleton(entity));
  }

  /**
   * Fills several entities in their order. Those that share a generator and a key take their IDs in
   * one call, so a batch of strict serials costs one write to the store.
   */
  public void fillAll(Collection<?> entities) {
    Map<List<IdField>, List<Object>> byClass = new LinkedHashMap<>();
    Set<Object> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    for (Object entity : entities) {
      List<IdField> fields =
          entity == null ? Collections.emptyList() : IdField.OF.get(entity.getClass());
      if (!fields.isEmpty() && seen.add(entity)) {
        byClass.computeIfAbsent(fields, absent -> new ArrayList<>()).add(entity);
      }
    }
    byClass.forEach((fields, alike) -> fields.forEach(field -> fillField(field, alike)));
  }

  private void fillField(IdField field, List<Object> entities) {
    Map<String, List<Object>> byKey = new LinkedHashMap<>();
    for (Object entity : entities) {
      if (field.isEmpty(entity)) {
        byKey.computeIfAbsent(field.key(entity), absent -> new ArrayList<>()).add(entity);
      }
    }
    byKey.forEach(
        (key, empty) -> {
          List<Comparable<?>> ids;
          try {
            ids = next(field.mark.value(), key, empty.size());
          } catch (IllegalArgumentException problem) {
            throw field.error(problem.getMessage(), problem);
          }
          for (int at = 0; at < ids.size(); at++) {
            field.set(empty.get(at), ids.get(at));
          }
        });
  }
}
