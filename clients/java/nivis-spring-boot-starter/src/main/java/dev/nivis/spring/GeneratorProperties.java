package dev.nivis.spring;

import dev.nivis.Settings;
import java.util.List;

/**
 * The keys of one generator. They are listed for Spring and for IDEs, and it is the library that
 * checks their values.
 */
public class GeneratorProperties {
  Settings settings = Settings.recorded();

  /**
   * One of snowflake, gene, order, segment and serial. Without it, what the store has recorded
   * applies.
   */
  public void setKind(String value) {
    set("kind", value);
  }

  /** The generator whose grants this one shares. */
  public void setSpace(String value) {
    set("space", value);
  }

  /** A preset such as twitter, or fields such as time:41,worker:10,sequence:12. */
  public void setLayout(String value) {
    set("layout", value);
  }

  /** When the time field is 0: Unix milliseconds, or a time with an offset. */
  public void setEpoch(String value) {
    set("epoch", value);
  }

  /** The unit of the time field, such as 1ms. */
  public void setTick(String value) {
    set("tick", value);
  }

  /** How many shards a gene follows, if that is no power of two. */
  public void setShards(Long value) {
    set("shards", value);
  }

  /** An ID that all of its own must exceed. */
  public void setAbove(Long value) {
    set("above", value);
  }

  /** Pins the worker id. */
  public void setWorker(Long value) {
    set("worker", value);
  }

  /** Keeps to the worker ids of one datacenter. */
  public void setDatacenter(Long value) {
    set("datacenter", value);
  }

  /** The lowest and the highest worker id that it may claim. */
  public void setWorkerRange(List<Long> value) {
    set("worker_range", value);
  }

  /** How far ahead a grant reaches, such as 60s. */
  public void setWindow(String value) {
    set("window", value);
  }

  /** How far a burst may take the time in IDs ahead of the clock. */
  public void setMaxLead(String value) {
    set("max_lead", value);
  }

  /** How far the time in IDs may fall behind the clock in an outage. */
  public void setMaxLag(String value) {
    set("max_lag", value);
  }

  /** How far the clock may be from the store's. */
  public void setMaxSkew(String value) {
    set("max_skew", value);
  }

  /** Where the sequence starts in each tick: random or zero. */
  public void setSequenceStart(String value) {
    set("sequence_start", value);
  }

  /** How the time is read: cached or precise. */
  public void setClock(String value) {
    set("clock", value);
  }

  /** What to do when the clock steps back. Java knows only continue. */
  public void setOnClockBack(String value) {
    set("on_clock_back", value);
  }

  /** How many worker ids it holds at once. Java knows only 1. */
  public void setLanes(Long value) {
    set("lanes", value);
  }

  /** The form of an order number or a serial, such as INV-{yyyy}-{seq:6}. */
  public void setPattern(String value) {
    set("pattern", value);
  }

  /** The time zone of the dates in the pattern. */
  public void setTimezone(String value) {
    set("timezone", value);
  }

  /** The key for a call that gives none. */
  public void setDefaultKey(String value) {
    set("default_key", value);
  }

  /** The only keys that a serial accepts. */
  public void setKeys(List<String> value) {
    set("keys", value);
  }

  /** When a serial starts again: never, year, quarter, month, week or day. */
  public void setReset(String value) {
    set("reset", value);
  }

  /** The month and the day on which a serial's fiscal year begins, such as 04-01. */
  public void setYearStarts(String value) {
    set("year_starts", value);
  }

  /** How far before today a document's date may lie, such as 30d. */
  public void setMaxBackdate(String value) {
    set("max_backdate", value);
  }

  /** How far after today a document's date may lie. */
  public void setMaxPostdate(String value) {
    set("max_postdate", value);
  }

  /** Whether a serial has counters of its own, even if another prints the same text. */
  public void setSeparate(Boolean value) {
    set("separate", value);
  }

  /** Whether a counter rises within each process (trend), or across all (strict). */
  public void setOrdering(String value) {
    set("ordering", value);
  }

  /** A counter's first value. */
  public void setStart(Long value) {
    set("start", value);
  }

  /** The size of a range. */
  public void setStep(Long value) {
    set("step", value);
  }

  /** The size that ranges may grow to under load. */
  public void setMaxStep(Long value) {
    set("max_step", value);
  }

  /** The distance between a counter's values. */
  public void setIncrement(Long value) {
    set("increment", value);
  }

  /** The remainder of every value when divided by the increment. */
  public void setOffset(Long value) {
    set("offset", value);
  }

  /** An empty value, such as an unset placeholder gives, leaves the key out. */
  private void set(String key, Object value) {
    if (value != null && !value.equals("")) {
      settings = settings.set(key, value);
    }
  }
}
