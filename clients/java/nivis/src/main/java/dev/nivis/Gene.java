package dev.nivis;

import static dev.nivis.NivisException.Code.INVALID_INPUT;

import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Issues Snowflake IDs that fall on the same database shard as a key, such as a user's id. They are
 * unique and rise whatever their keys, and calls behave as those of a {@link Snowflake} do.
 *
 * <p>The lowest field of the ID, the <i>gene</i>, holds the low bits of the key, so {@code id % n
 * == key % n} for every power of two up to the gene's size. With the setting {@code shards = n},
 * that holds for this one {@code n} instead, which may be any number. Keys are read as unsigned.
 */
public final class Gene {
  private final Snowflake ids;
  private final long mask;
  private final long shards;

  Gene(Snowflake ids, long shards) {
    this.ids = ids;
    this.shards = shards;
    mask = ids.layout().geneMask;
  }

  /** Returns the next ID for {@code key}. */
  public long nextId(long key) {
    return implant(ids.nextId(), key, mask, shards);
  }

  /** Returns {@code count} rising IDs for {@code key}. */
  public long[] nextIds(long key, int count) {
    long[] batch = ids.nextIds(count);
    for (int at = 0; at < count; at++) {
      batch[at] = implant(batch[at], key, mask, shards);
    }
    return batch;
  }

  /** Fills in the gene of {@code base}, which is 0 so far. No other bit changes. */
  static long implant(long base, long key, long mask, long shards) {
    if (shards == 0) {
      return base | (key & mask);
    }
    // Java 8's remainderUnsigned allocates for a negative key.
    long small = key >= 0 ? key : (key >>> 1) % shards * 2 + (key & 1);
    return base | Math.floorMod(small - base, shards);
  }

  /**
   * Returns the shard of an ID among {@code count}, which is also that of its key.
   *
   * @throws NivisException {@code INVALID_INPUT} if an ID and its key could fall on different
   *     shards
   */
  public long shard(long id, long count) {
    long genes = shards == 0 ? mask + 1 : shards;
    if (count < 1 || genes % count != 0) {
      throw INVALID_INPUT.error(
          "an ID and its key could fall on different ones of %d shards; use a divisor of %d, or a"
              + " generator with shards = %d",
          count, genes, count);
    }
    return Long.remainderUnsigned(id, count);
  }

  /** Takes an ID apart. With the setting {@code shards}, its fields include its {@code shard}. */
  public Decoded decode(long id) {
    Decoded parts = ids.decode(id);
    Map<String, Long> fields = new LinkedHashMap<>(parts.fields());
    if (shards > 0) {
      fields.put(fields.containsKey("shard") ? "key's shard" : "shard", shard(id, shards));
    }
    return new Decoded(parts.time(), parts.worker(), parts.sequence(), null, fields);
  }

  /** Returns the IDs that can hold a time between two instants, as {@link Layout#bounds} does. */
  public IdRange bounds(Instant from, Instant to) {
    return ids.bounds(from, to);
  }

  /**
   * Returns the IDs of another generator that it could repeat, as {@link Snowflake#strangers} does.
   */
  public long[] strangers(long[] others) {
    return ids.strangers(others);
  }

  /** Returns the layout of its IDs. */
  public Layout layout() {
    return ids.layout();
  }

  /** Returns whether it can issue, and what it holds. */
  public Status status() {
    return ids.status();
  }
}
