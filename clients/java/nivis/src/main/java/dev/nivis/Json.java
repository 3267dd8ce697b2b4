package dev.nivis;

import static dev.nivis.NivisException.Code.STORE;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Collectors;

/**
 * A JSON object, which is what a record in the store holds. It keeps its fields in order, those
 * that this library does not know included, so that rewriting a record loses nothing.
 */
final class Json {
  /** The newest format, of records and of tables, that this library reads. */
  static final int FORMAT = 2;

  /** Values are null, Boolean, String, BigInteger, List or Json. */
  final Map<String, Object> fields = new LinkedHashMap<>();

  /** A new record, in the format that every release reads. */
  static Json record() {
    return new Json().put("format", 1);
  }

  /** Reads a record, refusing one that is damaged or too new. Null stays null. */
  static Json record(String text) {
    if (text == null) {
      return null;
    }
    Json record = cast(parse(text), Json.class, "its text");
    long format = record.number("format");
    if (format > FORMAT) {
      throw STORE.error(
          "a record in the store has format %d, and this library reads up to %d; upgrade it",
          format, FORMAT);
    }
    return record;
  }

  static Object parse(String text) {
    return new Parser(text, false).whole();
  }

  /** Reads a server's reply. Unlike a record, it may hold fractions, which become null. */
  static Json reply(String text) {
    return cast(new Parser(text, true).whole(), Json.class, "its text");
  }

  Json put(String key, Object value) {
    boolean isSmall = value instanceof Long || value instanceof Integer;
    fields.put(key, isSmall ? BigInteger.valueOf(((Number) value).longValue()) : value);
    return this;
  }

  Json copy() {
    Json copy = new Json();
    copy.fields.putAll(fields);
    return copy;
  }

  boolean has(String key) {
    return fields.get(key) != null;
  }

  /** A number of 64 bits, signed or not. Only random tokens use the highest bit unsigned. */
  long number(String key) {
    BigInteger number = cast(fields.get(key), BigInteger.class, key);
    if (number.bitLength() > 64) {
      throw damaged(key + " is too large");
    }
    return number.longValue();
  }

  long number(String key, long absent) {
    return has(key) ? number(key) : absent;
  }

  String text(String key) {
    return cast(fields.get(key), String.class, key);
  }

  boolean flag(String key) {
    return has(key) && cast(fields.get(key), Boolean.class, key);
  }

  Json object(String key) {
    return cast(fields.get(key), Json.class, key);
  }

  List<?> list(String key) {
    return has(key) ? cast(fields.get(key), List.class, key) : Collections.emptyList();
  }

  /** A copy of a list of objects, which is empty if the field is absent. */
  List<Json> objects(String key) {
    List<Json> objects = new ArrayList<>();
    list(key).forEach(item -> objects.add(cast(item, Json.class, key)));
    return objects;
  }

  static <T> T cast(Object value, Class<T> type, String what) {
    if (!type.isInstance(value)) {
      throw damaged(what + " is missing or of the wrong type");
    }
    return type.cast(value);
  }

  static NivisException damaged(String how) {
    return STORE.error(
        "a record in the store is damaged (%s); restore it from a backup and then, before any node"
            + " starts, run `nivis store recover`, since the backup lacks the latest grants",
        how);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Json && ((Json) other).fields.equals(fields);
  }

  @Override
  public int hashCode() {
    return fields.hashCode();
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner(",", "{", "}");
    fields.forEach((key, value) -> text.add(print(key) + ":" + print(value)));
    return text.toString();
  }

  static String print(Object value) {
    if (value instanceof List) {
      return ((List<?>) value).stream().map(Json::print).collect(Collectors.joining(",", "[", "]"));
    }
    if (!(value instanceof String)) {
      return String.valueOf(value);
    }
    StringBuilder text = new StringBuilder("\"");
    for (char c : ((String) value).toCharArray()) {
      int escape = "\"\\\b\f\n\r\t".indexOf(c);
      if (escape >= 0) {
        text.append('\\').append("\"\\bfnrt".charAt(escape));
      } else if (c < ' ') {
        text.append(String.format("\\u%04x", (int) c));
      } else {
        text.append(c);
      }
    }
    return text.append('"').toString();
  }

  private static final class Parser {
    private static final int MAX_DEPTH = 32;

    private final String text;
    private final boolean skipsFractions;
    private int at;

    Parser(String text, boolean skipsFractions) {
      this.text = text;
      this.skipsFractions = skipsFractions;
    }

    Object whole() {
      Object value = value(0);
      skipBlanks();
      expect(at == text.length());
      return value;
    }

    private Object value(int depth) {
      expect(depth < MAX_DEPTH);
      if (take("{")) {
        Json object = new Json();
        while (!take("}")) {
          expect((object.fields.isEmpty() || take(",")) && take("\""));
          String key = string();
          expect(take(":") && !object.fields.containsKey(key));
          object.fields.put(key, value(depth + 1));
        }
        return object;
      } else if (take("[")) {
        List<Object> list = new ArrayList<>();
        while (!take("]")) {
          expect(list.isEmpty() || take(","));
          list.add(value(depth + 1));
        }
        return list;
      } else if (take("\"")) {
        return string();
      } else if (take("true")) {
        return true;
      } else if (take("false")) {
        return false;
      }
      return take("null") ? null : number();
    }

    private BigInteger number() {
      int start = at;
      String allowed = skipsFractions ? "-0123456789+.eE" : "-0123456789";
      while (at < text.length() && allowed.indexOf(text.charAt(at)) >= 0) {
        at++;
      }
      String digits = text.substring(start, at);
      boolean isWhole = digits.matches("-?[0-9]{1,20}");
      expect(isWhole || (skipsFractions && !digits.isEmpty()));
      return isWhole ? new BigInteger(digits) : null;
    }

    private String string() {
      StringBuilder string = new StringBuilder();
      for (char c = next(); c != '"'; c = next()) {
        string.append(c == '\\' ? escaped(next()) : c);
      }
      return string.toString();
    }

    private char escaped(char letter) {
      if (letter == 'u') {
        String hex = "" + next() + next() + next() + next();
        expect(hex.matches("\\p{XDigit}{4}"));
        return (char) Integer.parseInt(hex, 16);
      }
      int escape = "\"\\/bfnrt".indexOf(letter);
      expect(escape >= 0);
      return "\"\\/\b\f\n\r\t".charAt(escape);
    }

    private char next() {
      expect(at < text.length());
      return text.charAt(at++);
    }

    private boolean take(String token) {
      skipBlanks();
      boolean found = text.startsWith(token, at);
      at += found ? token.length() : 0;
      return found;
    }

    private void skipBlanks() {
      while (at < text.length() && " \t\r\n".indexOf(text.charAt(at)) >= 0) {
        at++;
      }
    }

    private void expect(boolean isRight) {
      if (!isRight) {
        throw damaged("it is not JSON at character " + at);
      }
    }
  }
}
