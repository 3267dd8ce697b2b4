package dev.nivis;

import java.util.Map;

/**
 * A record that one process keeps rewriting, to learn whether the store keeps its writes.
 *
 * <ol>
 *   <li>Every write raises its version, and nothing deletes one. A version below the one that the
 *       store acknowledged therefore means that the store lost a write.
 *   <li>A read may come from a copy that lags, so it proves nothing. The loss is proved by a swap
 *       that expects the older text and succeeds.
 *   <li>A new process takes over a pulse that has gone stale, so that they do not pile up. If its
 *       owner is alive after all, it finds a higher version, which is no loss, and moves to
 *       another.
 * </ol>
 */
final class Pulse {
  private static final String GROUP = "pulses";
  private static final long STALE_MS = 600_000;

  private final Store store;
  private final Host host;
  private final long owner;

  /** The latest write that the store acknowledged. The text is null before the first. */
  private String key;

  private String text;
  private long version;

  Pulse(Store store, Host host) {
    this.store = store;
    this.host = host;
    owner = host.token();
  }

  boolean hasBegun() {
    return text != null;
  }

  /** Writes the pulse once, and says whether the store had lost the write before. */
  boolean beat() {
    if (!hasBegun()) {
      begin();
      return false;
    } else if (write(key, text, version + 1)) {
      return false;
    }
    String found = store.read(GROUP, key);
    Json beat = Json.record(found);
    if (beat != null && beat.number("version") > version) {
      // Either the reply to a write was lost, or another process has taken the record over.
      if (beat.number("owner") == owner) {
        write(key, found, beat.number("version") + 1);
      } else {
        begin();
      }
      return false;
    }
    try {
      return !text.equals(found) && write(key, found, version + 1);
    } catch (NivisException unknown) {
      // A swap that fails may have replaced the evidence, so that counts as proof too.
      return true;
    }
  }

  private void begin() {
    text = null;
    for (Map.Entry<String, String> other : store.list(GROUP).entrySet()) {
      Json beat = Json.record(other.getValue());
      boolean isStale = host.clocks.wall() - beat.number("at") > STALE_MS;
      if (isStale && write(other.getKey(), other.getValue(), beat.number("version") + 1)) {
        return;
      }
    }
    write(String.format("%016x", host.token()), null, 1);
  }

  private boolean write(String at, String expected, long next) {
    Json beat =
        Json.record().put("version", next).put("owner", owner).put("at", host.clocks.wall());
    if (!store.swap(GROUP, at, expected, beat.toString())) {
      return false;
    }
    key = at;
    text = beat.toString();
    version = next;
    return true;
  }
}
