package dev.nivis;

import static dev.nivis.NivisException.Code.CONFIG;
import static dev.nivis.NivisException.Code.INVALID_INPUT;
import static dev.nivis.Words.quote;

import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;

/**
 * How a time, a worker id, a sequence and a gene share the bits of an ID. The time field counts
 * <i>ticks</i> of a fixed length since an instant, the <i>epoch</i>. A layout needs no store, so it
 * also decodes the IDs of other systems.
 *
 * <pre>{@code
 * Layout.parse("hutool").decode(id).time()
 * }</pre>
 */
public final class Layout {
  private static final long TWITTER_EPOCH_MS = 1_288_834_974_657L;
  private static final long MAX_EPOCH_MS = 253_370_764_800_000L;
  private static final long MAX_TICK_MS = 86_400_000;
  private static final String TWITTER = "time:41,datacenter:5,worker:5,sequence:12";
  private static final String LEAF = "time:41,worker:10,sequence:12";
  private static final String SONYFLAKE = "time:39,sequence:8,machine:16";

  /** These figures never change, since stored IDs depend on them. */
  static final Map<String, Layout> PRESETS = new LinkedHashMap<>();

  /** Presets whose makers fill the fields in ways of their own. */
  static final List<String> DECODE_ONLY = Arrays.asList("seata", "yitter", "mastodon", "tsid");

  static {
    preset("twitter", TWITTER, TWITTER_EPOCH_MS, 1);
    preset("hutool", TWITTER, TWITTER_EPOCH_MS, 1);
    preset("mybatis-plus", TWITTER, TWITTER_EPOCH_MS, 1);
    preset("leaf", LEAF, TWITTER_EPOCH_MS, 1);
    preset("classic", TWITTER, 1_420_041_600_000L, 1);
    preset("gene", "time:41,datacenter:5,worker:5,sequence:5,gene:7", TWITTER_EPOCH_MS, 1);
    preset("js53", "time:41,worker:5,sequence:7", 1_735_689_600_000L, 1);
    preset("shardingsphere", LEAF, 1_477_929_600_000L, 1);
    preset("baidu", "time:28,worker:22,sequence:13", 1_463_673_600_000L, 1000);
    preset("sonyflake", SONYFLAKE, 1_409_529_600_000L, 10);
    preset("sonyflake2", SONYFLAKE, 1_735_689_600_000L, 10);
    preset("cosid", "time:41,machine:10,sequence:12", 1_577_203_200_000L, 1);
    preset("discord", "time:42,worker:5,process:5,sequence:12", 1_420_070_400_000L, 1);
    preset("instagram", "time:41,shard:13,sequence:10", 1_314_220_021_721L, 1);
    preset("seata", "worker:10,time:41,sequence:12", 1_588_435_200_000L, 1);
    preset("yitter", "time:51,worker:6,sequence:6", 1_582_136_402_000L, 1);
    preset("mastodon", "time:48,tail:16", 0, 1);
    preset("tsid", "time:42,node:10,sequence:12", 1_577_836_800_000L, 1);
  }

  /** The bits of each field, by name, from the highest field. */
  final Map<String, Long> masks;

  final long epochMs;
  final long tickMs;
  final long timeMask;
  final long sequenceMask;
  final long geneMask;

  /** The fields of any other name, which together are the worker id. */
  final long workerMask;

  private Layout(Map<String, Long> masks, long epochMs, long tickMs) {
    this.masks = masks;
    this.epochMs = epochMs;
    this.tickMs = tickMs;
    timeMask = masks.get("time");
    sequenceMask = masks.getOrDefault("sequence", 0L);
    geneMask = masks.getOrDefault("gene", 0L);
    long all = masks.values().stream().reduce(0L, (a, b) -> a | b);
    workerMask = all & ~(timeMask | sequenceMask | geneMask);
  }

  private static void preset(String name, String fields, long epochMs, long tickMs) {
    PRESETS.put(name, new Layout(fields(fields), epochMs, tickMs));
  }

  /**
   * Returns a preset, or a layout of one's own.
   *
   * @param text a preset's name, such as {@code twitter}; or fields from the high bit, such as
   *     {@code time:41,worker:10,sequence:12}, which count milliseconds from Twitter's epoch
   */
  public static Layout parse(String text) {
    if (text.contains(":") || text.contains(",")) {
      return new Layout(fields(text), TWITTER_EPOCH_MS, 1);
    }
    Layout preset = PRESETS.get(text.trim().toLowerCase(Locale.ROOT).replace('_', '-'));
    if (preset == null) {
      throw CONFIG.error(
          "unknown layout %s; use one of %s, or list fields from the high bit, like \"%s\"",
          quote(text), String.join(", ", PRESETS.keySet()), LEAF);
    }
    return preset;
  }

  private static Map<String, Long> fields(String list) {
    Map<String, Long> masks = new LinkedHashMap<>();
    int total = 0;
    for (String field : list.toLowerCase(Locale.ROOT).split(",", -1)) {
      if (!field.matches("\\s*[a-z][a-z0-9_-]{0,31}\\s*:\\s*0?[1-9][0-9]?\\s*")) {
        throw CONFIG.error(
            "%s is not a field; write a name and 1 to 64 bits, like \"worker:10\"", quote(field));
      }
      String[] halves = field.split(":", 2);
      String name = halves[0].trim();
      int bits = Integer.parseInt(halves[1].trim());
      total += bits;
      masks.replaceAll((higher, mask) -> mask << bits);
      if (masks.put(name, -1L >>> (64 - bits)) != null) {
        throw CONFIG.error("field %s appears twice; give each field its own name", quote(name));
      }
    }
    if (total > 64) {
      throw CONFIG.error(
          "the fields take %d bits and an ID has 64; narrow them to 63, which keeps the sign bit"
              + " clear",
          total);
    }
    if (!masks.containsKey("time")) {
      throw CONFIG.error("%s has no field named \"time\"; add one, like \"time:41\"", quote(list));
    }
    return masks;
  }

  /** Returns the same fields, counted from another instant. */
  public Layout withEpoch(Instant epoch) {
    if (epoch.isBefore(Instant.EPOCH) || epoch.isAfter(Instant.ofEpochMilli(MAX_EPOCH_MS))) {
      throw CONFIG.error("epoch %s is outside the years 1970 to 9998; choose one within", epoch);
    }
    return new Layout(masks, epoch.toEpochMilli(), tickMs);
  }

  /** Returns the same fields with another unit of time: whole milliseconds, up to a day. */
  public Layout withTick(Duration tick) {
    if (tick.compareTo(Duration.ofMillis(1)) < 0
        || tick.compareTo(Duration.ofMillis(MAX_TICK_MS)) > 0
        || tick.toNanos() % 1_000_000 != 0) {
      throw CONFIG.error("tick %s does not fit; use whole milliseconds from 1ms to 1d", tick);
    }
    return new Layout(masks, epochMs, tick.toMillis());
  }

  /** Returns the instant at which the time field is 0. */
  public Instant epoch() {
    return Instant.ofEpochMilli(epochMs);
  }

  /** Returns the unit of the time field. */
  public Duration tick() {
    return Duration.ofMillis(tickMs);
  }

  /** Returns the first instant that does not fit, or that would make an ID negative. */
  public Instant end() {
    long lastTick = gather(Long.MAX_VALUE, timeMask);
    boolean fits = lastTick < (Long.MAX_VALUE - epochMs) / tickMs;
    return Instant.ofEpochMilli(fits ? epochMs + (lastTick + 1) * tickMs : Long.MAX_VALUE);
  }

  /**
   * Takes an ID apart.
   *
   * @throws NivisException {@code INVALID_INPUT} if the ID has bits that the layout lacks
   */
  public Decoded decode(long id) {
    long ticks = gather(id, timeMask);
    if ((id & ~(timeMask | workerMask | sequenceMask | geneMask)) != 0
        || Long.compareUnsigned(ticks, (Long.MAX_VALUE - epochMs) / tickMs) > 0) {
      throw INVALID_INPUT.error(
          "%d does not fit the layout %s; check the ID, or name another layout", id, this);
    }
    Map<String, Long> fields = new LinkedHashMap<>(masks);
    fields.replaceAll((name, mask) -> gather(id, mask));
    Instant time = Instant.ofEpochMilli(epochMs + ticks * tickMs);
    return new Decoded(time, gather(id, workerMask), gather(id, sequenceMask), null, fields);
  }

  /**
   * Returns the lowest and highest ID that can hold a time between two instants, both included, so
   * that a query by time can use the primary key.
   *
   * @throws NivisException {@code INVALID_INPUT} if no ID can, or if time is not the highest field
   */
  public IdRange bounds(Instant from, Instant to) {
    if (!sortsByTime()) {
      throw INVALID_INPUT.error(
          "%s does not begin with its time, so a time range is not one range of IDs; filter on a"
              + " time column instead",
          this);
    }
    Instant last = end().minusMillis(1);
    if (from.isAfter(to) || to.isBefore(epoch()) || !from.isBefore(end())) {
      throw INVALID_INPUT.error(
          "no ID lies between %s and %s; give the earlier first, within %s to %s",
          from, to, epoch(), last);
    }
    long low = timeBits(from.isBefore(epoch()) ? epochMs : from.toEpochMilli());
    long high = timeBits((to.isAfter(last) ? last : to).toEpochMilli());
    return new IdRange(low, high | (Long.lowestOneBit(timeMask) - 1));
  }

  boolean sortsByTime() {
    return masks.values().iterator().next() == timeMask;
  }

  /** The time field of an instant, which must lie between the epoch and the end. */
  long timeBits(long unixMs) {
    long ticks = tickMs == 1 ? unixMs - epochMs : (unixMs - epochMs) / tickMs;
    return ticks << Long.numberOfTrailingZeros(timeMask);
  }

  /** Deals the bits of {@code value} out over those of {@code mask}. */
  static long spread(long value, long mask) {
    long id = 0;
    for (; mask != 0; mask &= mask - 1, value >>>= 1) {
      id |= Long.lowestOneBit(mask) * (value & 1);
    }
    return id;
  }

  /** The reverse of {@link #spread}. */
  private static long gather(long id, long mask) {
    long value = 0;
    for (long bit = 1; mask != 0; mask &= mask - 1, bit <<= 1) {
      value |= (id & Long.lowestOneBit(mask)) == 0 ? 0 : bit;
    }
    return value;
  }

  /** Whether both give each bit the same role, whatever their fields are called. */
  boolean hasSameBits(Layout other) {
    return timeMask == other.timeMask
        && workerMask == other.workerMask
        && sequenceMask == other.sequenceMask
        && geneMask == other.geneMask;
  }

  /** Whether an ID holds the same tick count and worker id in both. */
  boolean canShareWorkers(Layout other) {
    // A highest field may be of any width, since the bits above it are 0.
    boolean isSameTime =
        sortsByTime()
            ? Long.lowestOneBit(timeMask) == Long.lowestOneBit(other.timeMask)
            : timeMask == other.timeMask;
    return isSameTime && sortsByTime() == other.sortsByTime() && workerMask == other.workerMask;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Layout
        && ((Layout) other).masks.equals(masks)
        && ((Layout) other).epochMs == epochMs
        && ((Layout) other).tickMs == tickMs;
  }

  @Override
  public int hashCode() {
    return Objects.hash(masks, epochMs, tickMs);
  }

  /** Returns the list of fields, as {@link #parse} reads it. */
  @Override
  public String toString() {
    StringJoiner list = new StringJoiner(",");
    masks.forEach((name, mask) -> list.add(name + ":" + Long.bitCount(mask)));
    return list.toString();
  }
}
