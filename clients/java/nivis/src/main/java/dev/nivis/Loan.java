package dev.nivis;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** A server's reply to a borrower. Making one throws if a part is missing or does not fit. */
final class Loan {
  /** {@code count} IDs, {@code increment} apart. */
  static final class Run {
    final long first;
    final long count;
    final long increment;

    Run(Json run) {
      first = Section.integer(run.text("first"), 0, Long.MAX_VALUE);
      increment = number(run, "increment", 1);
      count = number(run, "count", 1);
      demand(count - 1 <= (Long.MAX_VALUE - first) / increment);
    }
  }

  /** The reading of {@link System#nanoTime} at which it came. */
  final long arrivedAt = System.nanoTime();

  final Json reply;

  /** It is null for a segment. */
  final Layout layout;

  final long shards;

  /** The IDs, if values were lent. */
  final List<Run> runs = new ArrayList<>();

  /** A window or a batch. It is null for a segment. */
  final Grant grant;

  Loan(Json reply, String kind) {
    this.reply = reply;
    String type = reply.text("type");
    if (type.equals("values")) {
      reply.objects("runs").forEach(run -> runs.add(new Run(run)));
    }
    boolean isSegment = kind.equals("segment");
    demand(!runs.isEmpty() || type.equals(isSegment ? "fetch" : "window"));
    layout =
        isSegment
            ? null
            : Layout.parse(reply.text("layout"))
                .withEpoch(Instant.ofEpochMilli(reply.number("epoch")))
                .withTick(Duration.ofMillis(reply.number("tick_ms")));
    shards = kind.equals("gene") ? number(reply, "shards", 1) : 0;
    grant = isSegment ? null : runs.isEmpty() ? window() : batch();
  }

  /** IDs are made from the layout, so that must say what the bit positions say. */
  private Grant window() {
    long worker = number(reply, "worker", 0);
    demand(reply.text("base").equals(Long.toString(Layout.spread(worker, layout.workerMask))));
    demand(reply.number("time_shift") == Long.numberOfTrailingZeros(layout.timeMask));
    demand(reply.number("sequence_shift") == Long.numberOfTrailingZeros(layout.sequenceMask));
    demand(reply.number("sequences") == 1L << Long.bitCount(layout.sequenceMask));
    demand(!reply.text("handle").isEmpty());
    number(reply, "now", 0);
    long start = number(reply, "start", layout.epochMs);
    Grant window = new Grant(worker, start, number(reply, "horizon", start));
    window.terms = new Grant.Terms();
    window.terms.coastMs = window.horizon - number(reply, "coast_from", 0);
    window.terms.renewMs = number(reply, "renew_ms", 1);
    window.terms.maxLeadMs = number(reply, "max_lead_ms", 0);
    window.terms.maxLagMs = number(reply, "max_lag_ms", 0);
    window.terms.startsAtRandom = reply.flag("random_start");
    return window;
  }

  /** What renews and releases a window. It is null for a batch. */
  String handle() {
    return runs.isEmpty() ? reply.text("handle") : null;
  }

  private Grant batch() {
    long expiresAt = Math.floorDiv(arrivedAt, 1_000_000L) + number(reply, "max_age_ms", 1);
    Grant values = new Grant(0, 0, 0);
    values.batch = Batch.split(runs, layout, expiresAt);
    return values;
  }

  private static long number(Json object, String key, long least) {
    long number = object.number(key);
    demand(number >= least);
    return number;
  }

  private static void demand(boolean isRight) {
    if (!isRight) {
      throw new IllegalArgumentException("the reply breaks the lending protocol");
    }
  }
}
