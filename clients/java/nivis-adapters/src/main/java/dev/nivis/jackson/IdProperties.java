package dev.nivis.jackson;

import java.io.Serializable;
import java.lang.reflect.Array;
import java.util.AbstractList;
import java.util.Collection;
import java.util.regex.Pattern;

/** Which properties hold IDs. Both versions of Jackson follow it. */
final class IdProperties implements Serializable {
  /**
   * {@code id}, {@code userId}, {@code userID}, {@code user_id}, {@code user-id}, and their
   * plurals.
   */
  static final Pattern NAMES = Pattern.compile("(.*[_.-])?(?i:ids?)|.*[a-z0-9]I[dD]s?");

  private static final long serialVersionUID = 1;

  private final Pattern names;

  IdProperties(Pattern names) {
    this.names = names;
  }

  /** {@code type} is that of the property, or of its items if it is an array or a collection. */
  boolean includes(String name, Class<?> type, boolean isMarked) {
    return (type == long.class || type == Long.class)
        && (isMarked || names.matcher(name).matches());
  }

  /** The items of an array or a collection, or null for a single ID. */
  static Collection<?> items(Object value) {
    if (!value.getClass().isArray()) {
      return value instanceof Collection ? (Collection<?>) value : null;
    }
    return new AbstractList<Object>() {
      @Override
      public Object get(int at) {
        return Array.get(value, at);
      }

      @Override
      public int size() {
        return Array.getLength(value);
      }
    };
  }
}
