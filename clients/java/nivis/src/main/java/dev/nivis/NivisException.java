package dev.nivis;

import java.util.Locale;

/**
 * Every failure of nivis. Its {@link #code() code} tells a program what to do next, and its message
 * gives a person the value, the limit and the remedy.
 */
public final class NivisException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** What went wrong. These are the codes that a nivis server reports. */
  public enum Code {
    /** A setting is wrong, or is one that this library cannot honour. */
    CONFIG,
    /** An argument is wrong: a key, a count, an ID to decode. */
    INVALID_INPUT,
    /** No generator or tag has that name. */
    NOT_FOUND,
    /** The request contradicts the store: a changed definition, or a counter that fell. */
    CONFLICT,
    /** The layout, counter or period has no IDs left. */
    EXHAUSTED,
    /** Every allowed worker id is held by another process. */
    NO_WORKER,
    /** The clock cannot be trusted. */
    CLOCK,
    /** The store or the servers did not answer or cannot grant now, or the wait was interrupted. */
    UNAVAILABLE,
    /** The store is unusable until someone mends it: damaged, too new, lossy, or closed to us. */
    STORE,
    /** The timeout passed while waiting. */
    TIMEOUT,
    /** Too many callers are already waiting. */
    OVERLOADED,
    /** The {@link Nivis} was closed. */
    CLOSED,
    /** A server wants a token, and it is missing or wrong. */
    UNAUTHENTICATED,
    /** The token does not allow this, or the server does not lend. */
    FORBIDDEN,
    /** A server has no such path: its address is wrong, or it is too old. */
    NO_ROUTE,
    /** A lent window is over. The library then borrows another, so callers do not see this. */
    STALE_GRANT;

    /** Returns the server's spelling, such as {@code no_worker}. */
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }

    NivisException error(String format, Object... arguments) {
      return new NivisException(this, String.format(Locale.ROOT, format, arguments), null);
    }
  }

  /** What went wrong. */
  private final Code code;

  NivisException(Code code, String message, Throwable cause) {
    super(message, cause);
    this.code = code;
  }

  /** Returns what went wrong. */
  public Code code() {
    return code;
  }

  /** Returns whether the same call may succeed later with nobody's help. */
  public boolean isRetryable() {
    return code == Code.NO_WORKER
        || code == Code.CLOCK
        || code == Code.UNAVAILABLE
        || code == Code.TIMEOUT
        || code == Code.OVERLOADED;
  }

  /** The same failure with this thread's stack, its message led by where it happened. */
  NivisException in(String place) {
    return new NivisException(code, place + ": " + getMessage(), getCause());
  }

  /** Treats whatever a driver or a pool may throw as an outage, so that the work is tried again. */
  static NivisException of(Throwable thrown) {
    return thrown instanceof NivisException
        ? (NivisException) thrown
        : new NivisException(Code.UNAVAILABLE, thrown.toString(), thrown);
  }

  static NivisException closed() {
    return Code.CLOSED.error("this Nivis was closed; open another");
  }

  static NivisException interrupted() {
    Thread.currentThread().interrupt();
    return Code.UNAVAILABLE.error("the thread was interrupted while it waited");
  }
}
