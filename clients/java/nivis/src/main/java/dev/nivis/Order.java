package dev.nivis;

import java.util.ArrayList;
import java.util.List;

/**
 * Issues readable numbers of one length, made of a date, a worker id, a key and a sequence. Calls
 * wait and fail as those of a {@link Snowflake} do. A key that is wider than its field, or that the
 * pattern has no field for, is {@code INVALID_INPUT}.
 */
public final class Order {
  private final WindowDriver driver;
  private final Recipe recipe;

  /** If this is set, a server makes the numbers, and the other fields are null. */
  private final Text fetched;

  Order(WindowDriver driver, Recipe recipe) {
    this.driver = driver;
    this.recipe = recipe;
    fetched = null;
  }

  Order(Text fetched) {
    this.fetched = fetched;
    driver = null;
    recipe = null;
  }

  /** Returns the next number, with the generator's {@code default_key} if the pattern has a key. */
  public String nextId() {
    return issue(null, 1).get(0);
  }

  /** Returns the next number for {@code key}. */
  public String nextId(long key) {
    return nextIds(key, 1).get(0);
  }

  /** Returns {@code count} numbers, with the {@code default_key} if the pattern has a key. */
  public List<String> nextIds(int count) {
    return issue(null, count);
  }

  /** Returns {@code count} numbers for {@code key}. */
  public List<String> nextIds(long key, int count) {
    return issue(Long.toString(key), count);
  }

  private List<String> issue(String key, int count) {
    if (fetched != null) {
      return fetched.nextIds(key, count);
    }
    String checked = recipe.checkKey(key);
    List<String> numbers = new ArrayList<>(Nivis.checkCount(count));
    while (numbers.size() < count) {
      WindowDriver.Span span = driver.take(count - numbers.size());
      String stem = recipe.pattern.stem(recipe.localTime(span.tick), span.worker, checked);
      for (int offset = 0; offset < span.count; offset++) {
        numbers.add(recipe.pattern.print(stem, span.sequence + offset));
      }
    }
    return numbers;
  }

  /** Takes a number apart. One that the pattern cannot have made is {@code INVALID_INPUT}. */
  public Decoded decode(String number) {
    return fetched != null ? fetched.decode(number) : recipe.pattern.decode(number, recipe.zone);
  }

  /** Returns whether it can issue, and what it holds. */
  public Status status() {
    return fetched != null ? fetched.status() : driver.status();
  }
}
