package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.INVALID_INPUT;

import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

/**
 * Issues dated numbers, such as those of invoices, that count from 1 in each period and for each
 * key. By default they are in strict order, so each call waits for a write to the store.
 *
 * <p>Each period and key has a counter of its own, and none is ever set back. So there is no race
 * at midnight: a node whose clock still shows yesterday goes on with yesterday's counter.
 *
 * <p>Calls fail as those of a {@link Segment} do. A full period is {@code EXHAUSTED}, and a key
 * that is missing, malformed or not among the generator's {@code keys} is {@code INVALID_INPUT}. So
 * is a date outside its {@code max_backdate} and {@code max_postdate}.
 */
public final class Serial {
  /** How many counters are remembered. Forgetting one costs only the values that it held. */
  private static final int REMEMBERED = 4096;

  private final Recipe recipe;
  private final Source source;
  private final Host host;

  /** If this is set, a server makes the numbers, and the three fields above are null. */
  private final Text fetched;

  private final LongAdder issued = new LongAdder();

  /** By stem, the least recently used first. Its lock also guards the next two fields. */
  private final Map<String, RangeDriver> drivers = new LinkedHashMap<>(16, 0.75f, true);

  private RangeDriver latest;
  private boolean isClosed;

  Serial(Recipe recipe, Source source, Host host) {
    this.recipe = recipe;
    this.source = source;
    this.host = host;
    fetched = null;
  }

  Serial(Text fetched) {
    this.fetched = fetched;
    recipe = null;
    source = null;
    host = null;
  }

  /** Returns the next number, with the generator's {@code default_key} if the pattern has a key. */
  public String nextId() {
    return nextId(null);
  }

  /** Returns the next number for {@code key}. */
  public String nextId(String key) {
    return nextIds(key, 1).get(0);
  }

  /** Returns the next number for a document of {@code date}. {@code key} may be null. */
  public String nextId(String key, LocalDate date) {
    return nextIds(key, date, 1).get(0);
  }

  /**
   * Returns the number that a server's ledger holds for {@code request}, which is the next one if
   * it holds none. So a call that failed can be made again, and leaves no gap.
   *
   * @param key the key, or null for none
   * @param date the document's date, or null for today
   * @param request the caller's own name for this call, such as an order's id
   * @throws NivisException {@code CONFLICT} if the request came before with another key or date,
   *     and {@code CONFIG} unless the {@link Nivis} is connected to servers
   */
  public String nextId(String key, LocalDate date, String request) {
    if (fetched == null) {
      throw CONFIG.error("a request id needs a ledger, which a server keeps; use Nivis.connect");
    } else if (request == null) {
      throw INVALID_INPUT.error("the request id is null; give one, or call nextId(key, date)");
    }
    return fetch(key, date, request, 1).get(0);
  }

  private List<String> fetch(String key, LocalDate date, String request, int count) {
    String parameters =
        Text.parameter("key", key)
            + Text.parameter("date", date)
            + Text.parameter("request", request);
    return fetched.fetch(parameters, count, number -> number);
  }

  /** Returns {@code count} rising numbers of one period, with any {@code default_key}. */
  public List<String> nextIds(int count) {
    return nextIds(null, count);
  }

  /** Returns {@code count} rising numbers of one period for {@code key}. */
  public List<String> nextIds(String key, int count) {
    return nextIds(key, null, count);
  }

  /** Returns {@code count} rising numbers for documents of {@code date}. Null stands for today. */
  public List<String> nextIds(String key, LocalDate date, int count) {
    if (fetched != null) {
      return fetch(key, date, null, count);
    }
    LocalDateTime time = recipe.documentTime(date, host.clocks.wall());
    String checked = recipe.checkKey(key);
    Periods periods = recipe.pattern.periods;
    String stem = recipe.pattern.stem(time, 0, checked);
    String counter =
        periods.reset == null ? stem : recipe.pattern.stem(periods.counterTime(time), 0, checked);
    List<String> numbers = new ArrayList<>(Nivis.checkCount(count));
    for (long value : driver(counter, date == null).next(count)) {
      numbers.add(recipe.pattern.print(stem, value));
    }
    issued.add(count);
    return numbers;
  }

  private RangeDriver driver(String stem, boolean isToday) {
    synchronized (drivers) {
      if (isClosed) {
        throw NivisException.closed();
      }
      RangeDriver driver = drivers.get(stem);
      if (driver == null) {
        forgetOldest();
        driver = new RangeDriver(recipe, stem, source, host);
        drivers.put(stem, driver);
      }
      latest = isToday ? driver : latest;
      return driver;
    }
  }

  /** A counter with callers stays, since a second driver beside it could issue out of order. */
  private void forgetOldest() {
    Iterator<RangeDriver> oldest = drivers.values().iterator();
    while (drivers.size() >= REMEMBERED && oldest.hasNext()) {
      if (oldest.next().retire()) {
        oldest.remove();
      }
    }
  }

  /** Takes a number apart. One that the pattern cannot have made is {@code INVALID_INPUT}. */
  public Decoded decode(String number) {
    return fetched != null ? fetched.decode(number) : recipe.pattern.decode(number, recipe.zone);
  }

  /** Returns the status of the counter that was used last by a call without a date. */
  public Status status() {
    if (fetched != null) {
      return fetched.status();
    }
    synchronized (drivers) {
      NivisException problem = isClosed ? NivisException.closed() : null;
      Status status = latest == null ? new Status(!isClosed, problem, -1, 0, 0) : latest.status();
      status.issued = issued.sum();
      return status;
    }
  }

  void close() {
    synchronized (drivers) {
      isClosed = true;
      drivers.values().forEach(RangeDriver::close);
    }
  }
}
