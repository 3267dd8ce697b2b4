// Which IDs may be issued. Nothing here reads a clock: `now` is always monotonic milliseconds.

import { type Reply, unreadable } from "./servers";

/** Some evenly spaced IDs, which may be issued before `until`. */
export interface Span {
  first: bigint;
  count: number;
  increment: bigint;
  until: number;
}

export interface Grant {
  /**
   * Some IDs, or else how long to wait for them: `Infinity` if only a server can help. A caller can
   * wait `graceMs` for an overdue renewal. The grant calls `hungry` if a server should be asked now.
   */
  offer(now: number, graceMs: number, hungry: () => void): Span | number;
  /** Notes how many IDs of the latest offer were issued. The rest will be offered again. */
  issued(count: number): void;
}

export function integer(value: unknown, least = 0): number {
  return Number.isSafeInteger(value) && (value as number) >= least ? (value as number) : unreadable();
}

export function big(value: unknown): bigint {
  return typeof value === "string" && /^-?\d+$/.test(value) ? BigInt(value) : unreadable();
}

/** What a server says about a window, with its times as ticks. */
function readTerms(reply: Reply, now: number) {
  const { type, handle } = reply;
  if (type !== "window" || typeof handle !== "string") unreadable();
  const tickMs = integer(reply.tick_ms, 1);
  const sinceEpoch = (time: unknown): number => integer(time) - integer(reply.epoch, -Infinity);
  const tick = (time: unknown): number => integer(sinceEpoch(time) / tickMs);
  return {
    handle,
    tickMs,
    /** When the window's clock stood at the epoch. */
    origin: now - sinceEpoch(reply.now),
    start: tick(reply.start),
    coastFrom: tick(reply.coast_from),
    horizon: tick(reply.horizon),
    renewMs: integer(reply.renew_ms, 1),
    maxLeadMs: integer(reply.max_lead_ms),
    maxLagMs: integer(reply.max_lag_ms),
    randomStart: reply.random_start === true,
    timeShift: BigInt(integer(reply.time_shift)),
    sequenceShift: BigInt(integer(reply.sequence_shift)),
    sequences: integer(reply.sequences, 1),
    base: big(reply.base),
  };
}

/** A lent worker id, with the first pair of tick and sequence that it has not used. */
export class Window implements Grant {
  #terms: ReturnType<typeof readTerms>;
  #tick = -1;
  #sequence = 0;
  #turn = 0;
  /** When callers stop waiting for an overdue renewal, and coast. */
  #patience = Infinity;

  constructor(reply: Reply, now: number) {
    this.#terms = readTerms(reply, now);
  }

  get renewMs(): number {
    return this.#terms.renewMs;
  }

  nextTurn(): object {
    return { handle: this.#terms.handle, turn: ++this.#turn };
  }

  renewed(reply: Reply, now: number): void {
    this.#terms = readTerms(reply, now);
    this.#patience = Infinity;
  }

  renewalFailed(): void {
    this.#patience = 0;
  }

  offer(now: number, graceMs: number, hungry: () => void): Span | number {
    const terms = this.#terms;
    const { origin, tickMs, sequences } = terms;
    const clock = Math.floor((now - origin) / tickMs);
    let bursting = this.#sequence === sequences;
    let tick = bursting ? this.#tick + 1 : this.#tick;
    let sequence = bursting ? 0 : this.#sequence;
    const due = Math.max(Math.min(clock, terms.coastFrom), terms.start);
    if (due > tick) {
      tick = due;
      sequence = terms.randomStart ? Math.floor(Math.random() * sequences) : 0;
      bursting = false;
    }

    if (tick >= terms.coastFrom) hungry();
    if (tick >= terms.horizon || (clock - tick) * tickMs > terms.maxLagMs) return Infinity;
    if (tick < clock) {
      this.#patience = Math.min(this.#patience, now + graceMs);
      if (now < this.#patience) return this.#patience - now;
    }
    const earlyMs = origin + tick * tickMs - terms.maxLeadMs - now;
    if (bursting && earlyMs > 0) return earlyMs;
    this.#tick = tick;
    this.#sequence = sequence;
    return {
      first: terms.base | (BigInt(tick) << terms.timeShift) | (BigInt(sequence) << terms.sequenceShift),
      count: sequences - sequence,
      increment: 1n << terms.sequenceShift,
      until: origin + (Math.max(tick, clock) + 1) * tickMs,
    };
  }

  issued(count: number): void {
    this.#sequence += count;
  }
}

/** Lent IDs, in the order of their issue. */
export class Values implements Grant {
  #spans: Span[] = [];
  #left = 0;
  #low = 0;
  #drawn = 0;
  #arrived: number | undefined;

  add(reply: Reply, now: number): void {
    const { runs, max_age_ms: age } = reply;
    if (reply.type !== "values" || !Array.isArray(runs) || runs.length === 0) unreadable();
    const until = now + (age === null || age === undefined ? Infinity : integer(age));
    const spans = runs.map((run: Reply) => ({
      first: big(run.first),
      count: integer(run.count, 1),
      increment: BigInt(integer(run.increment, 1)),
      until,
    }));
    const count = spans.reduce((sum, span) => sum + span.count, 0);
    this.#spans = this.#spans.concat(spans);
    this.#left += count;
    this.#low = Math.floor(count / 2);
    this.#drawn = 0;
    this.#arrived = now;
  }

  isEmpty(): boolean {
    return this.#left === 0;
  }

  /** What the next request to borrow says about these. */
  usage(now: number): object {
    if (this.#arrived === undefined) return {};
    const usage = { drawn: this.#drawn, elapsed_ms: Math.floor(now - this.#arrived) };
    const end = this.#spans.at(-1);
    // Callers go on drawing while that request is under way, and a window must start above them all.
    return end ? { ...usage, last_id: String(end.first + BigInt(end.count - 1) * end.increment) } : usage;
  }

  offer(now: number, _graceMs: number, hungry: () => void): Span | number {
    let front: Span | undefined;
    while ((front = this.#spans[0]) && (front.count === 0 || front.until <= now)) {
      this.#left -= front.count;
      this.#spans.shift();
    }
    // The span is cut so that the ID which leaves only `low` is the first of an offer.
    const plenty = this.#left - this.#low - 1;
    if (plenty <= 0) hungry();
    return front ? { ...front, count: plenty > 0 ? Math.min(front.count, plenty) : front.count } : Infinity;
  }

  issued(count: number): void {
    const [front] = this.#spans;
    if (!front) return;
    front.first += BigInt(count) * front.increment;
    front.count -= count;
    this.#left -= count;
    this.#drawn += count;
  }
}
