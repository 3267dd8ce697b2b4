import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { performance } from "node:perf_hooks";

import { NivisError, closed, invalid, messageOf, timedOut } from "./error";
import { type Span, Values, Window, big, integer } from "./grants";
import type { Numbers } from "./index";
import { LONGEST_TIMER_MS, type Reply, SILENCE, type Servers, backoffMs } from "./servers";

/** How long callers wait for an overdue renewal before they coast. */
const RENEWAL_GRACE_MS = 250;
/** A burst can want more than a server will grant yet. This keeps it from asking without pause. */
const RENEWAL_GAP_MS = 10;
const AHEAD = "its IDs are further ahead of the clock than max_lead allows";
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));

/** The sources that hold a window. One that is used after its release borrows again. */
const holders = new Set<Source>();
process.on("beforeExit", () => {
  for (const source of holders) void source.release();
});

/**
 * Issues the IDs of one generator. Callers draw from the *run*, which is the grant's latest offer.
 *
 * The run is settled before its grant is read or changed, so the grant always knows its last ID, and
 * nothing is issued from one that was dropped. At most one request to borrow or renew is under way.
 */
export class Source implements Numbers {
  shards = 1n;
  readonly #servers: Servers;
  readonly #kind: string;
  readonly #name: string;

  #run: Span | undefined;
  #left = 0;
  #until = 0;
  #increment = 0n;
  /** The run's latest ID, or one increment before its first. */
  #cursor = 0n;
  #lastId: bigint | undefined;

  #window: Window | undefined;
  #values = new Values();
  #fetches = false;

  #asking = false;
  #wanted = false;
  #failures = 0;
  /** Of the latest round. */
  #failure: unknown;
  #renewal: NodeJS.Timeout | undefined;
  readonly #waiters = new Set<() => void>();

  constructor(servers: Servers, kind: string, name: string) {
    this.#servers = servers;
    this.#kind = kind;
    this.#name = name;
  }

  nextId(): Promise<bigint> {
    return this.#isOpen() ? Promise.resolve(this.#draw()) : this.#once(this.#take);
  }

  nextIdSync(): bigint {
    if (!this.#isOpen()) this.#openSync();
    return this.#draw();
  }

  ready(): Promise<void> {
    return this.#once(() => undefined);
  }

  /** Stops issuing from what is held, and gives a window back. */
  async release(): Promise<void> {
    const window = this.#window;
    this.#drop();
    this.#notify();
    if (!window) return;
    const [lastId, deadline] = [this.#latest(), performance.now() + this.#servers.timeoutMs];
    const body = (): object => ({ ...window.nextTurn(), last_id: lastId });
    // A window that no server takes back lapses by itself.
    await this.#servers
      .round({ path: this.#path("/release"), body, read: () => undefined, deadline })
      .catch(() => undefined);
  }

  #isOpen(): boolean {
    return this.#left > 0 && (this.#until === Infinity || performance.now() < this.#until);
  }

  #draw(): bigint {
    this.#left--;
    return (this.#cursor += this.#increment);
  }

  readonly #take = (began: number): bigint | Promise<bigint> =>
    this.#fetches ? this.#servers.fetch(this.#name, undefined, big, began) : this.#draw();

  /** Opens a new run and returns 0, or else returns how long to wait. */
  #open(graceMs: number, hungry: () => void): number {
    if (this.#servers.life.aborted) throw closed();
    if (this.#fetches) return 0;
    this.#settle();
    const offer = (this.#window ?? this.#values).offer(performance.now(), graceMs, hungry);
    if (typeof offer === "number") return offer;
    this.#run = offer;
    this.#left = offer.count;
    this.#until = offer.until;
    this.#increment = offer.increment;
    this.#cursor = offer.first - offer.increment;
    return 0;
  }

  /** Ends the run, and tells its grant how much of it was issued. */
  #settle(): void {
    const count = (this.#run?.count ?? 0) - this.#left;
    this.#run = undefined;
    this.#left = 0;
    if (count === 0) return;
    (this.#window ?? this.#values).issued(count);
    this.#lastId = this.#cursor;
  }

  #openSync(): void {
    const { timeoutMs } = this.#servers;
    const deadline = performance.now() + timeoutMs;
    for (let waitMs; (waitMs = this.#open(0, this.#ask)) > 0; Atomics.wait(NEVER_NOTIFIED, 0, 0, waitMs)) {
      if (waitMs === Infinity) {
        const cause = this.#failure === undefined ? "" : ` (${messageOf(this.#failure)})`;
        throw new NivisError(
          "unavailable",
          `no ID of ${JSON.stringify(this.#name)} is held${cause}; await ready() or nextId()`,
        );
      }
      if (performance.now() + waitMs > deadline) throw timedOut(this.#name, timeoutMs, AHEAD);
    }
    if (this.#fetches)
      throw invalid(`${JSON.stringify(this.#name)} is a strict counter, so each ID takes a request; use nextId()`);
  }

  /** Waits for an open run, and uses it before any other caller can. */
  async #once<T>(use: (began: number) => T | Promise<T>): Promise<T> {
    const { timeoutMs } = this.#servers;
    const began = performance.now();
    const earlier = this.#failure;
    while (!this.#isOpen()) {
      const failure = this.#failure;
      const refusal = failure instanceof NivisError && failure !== earlier ? failure : undefined;
      // A caller that has been refused does not have the question put again.
      const waitMs = this.#open(Math.min(RENEWAL_GRACE_MS, timeoutMs / 2), refusal ? () => undefined : this.#ask);
      if (waitMs === 0) break;
      if (waitMs === Infinity && refusal) throw refusal;
      const leftMs = began + timeoutMs - performance.now();
      if (leftMs <= 0)
        throw timedOut(this.#name, timeoutMs, waitMs === Infinity ? messageOf(failure ?? SILENCE) : AHEAD);
      await this.#news(Math.min(waitMs, leftMs));
    }
    return use(began);
  }

  /** Waits for the end of a round, or for a time. It is this timer that keeps the process alive. */
  #news(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.ceil(ms));
      this.#waiters.add(wake);
    });
  }

  #notify(): void {
    for (const wake of this.#waiters) wake();
  }

  readonly #ask = (): void => {
    this.#wanted = true;
    if (this.#asking) return;
    this.#asking = true;
    // Later, since this is called in the middle of an offer.
    queueMicrotask(() => void this.#keep());
  };

  /** Borrows or renews for as long as that is wanted. */
  async #keep(): Promise<void> {
    while (this.#wanted && !this.#servers.life.aborted) {
      clearTimeout(this.#renewal);
      const window = this.#window;
      let failure: unknown;
      await (window ? this.#renew(window) : this.#borrow()).catch((error: unknown) => (failure = error));
      this.#settle();
      const refused = failure instanceof NivisError ? failure.code : undefined;
      let pauseMs = 0;
      if (window && window !== this.#window) {
        failure = undefined; // It was released meanwhile.
      } else if (window && refused === "stale_grant") {
        this.#drop();
        [failure, this.#wanted] = [undefined, true];
      } else if (failure !== undefined && (window || refused === undefined)) {
        window?.renewalFailed();
        pauseMs = backoffMs(this.#failures++);
      } else if (refused !== undefined && !this.#values.isEmpty()) {
        // Each call that draws one of them would otherwise ask again.
        [pauseMs, this.#wanted] = [backoffMs(this.#failures++), false];
      } else {
        [this.#failures, this.#wanted] = [0, false];
        if (this.#window) {
          this.#renewal = setTimeout(this.#ask, Math.min(this.#window.renewMs, LONGEST_TIMER_MS)).unref();
          pauseMs = RENEWAL_GAP_MS;
        }
      }
      this.#failure = failure;
      this.#notify();
      if (pauseMs > 0) await this.#servers.pause(pauseMs, false);
    }
    this.#asking = false;
  }

  #borrow(): Promise<void> {
    const body = (): object => ({
      kind: this.#kind,
      host: hostname() || "unknown",
      pid: process.pid,
      nonce: randomUUID(),
      last_id: this.#latest(),
      ...this.#values.usage(performance.now()),
    });
    const read = (reply: Reply): void => {
      this.#settle();
      if (this.#kind === "gene") this.shards = BigInt(integer(reply.shards, 1));
      if (reply.type === "window") {
        this.#window = new Window(reply, performance.now());
        this.#values = new Values();
        holders.add(this);
      } else if (reply.type === "fetch") {
        this.#fetches = true;
      } else {
        this.#values.add(reply, performance.now());
      }
    };
    return this.#servers.round({ path: this.#path(""), body, read, signal: this.#servers.life });
  }

  #renew(window: Window): Promise<void> {
    const body = (): object => ({ ...window.nextTurn(), last_id: this.#latest() });
    const read = (reply: Reply): void => {
      window.renewed(reply, performance.now());
    };
    return this.#servers.round({ path: this.#path("/renew"), body, read, signal: this.#servers.life });
  }

  #latest(): string | undefined {
    this.#settle();
    return this.#lastId?.toString();
  }

  #drop(): void {
    this.#settle();
    this.#window = undefined;
    this.#wanted = false;
    clearTimeout(this.#renewal);
    holders.delete(this);
  }

  #path(act: string): string {
    return `/v1/grants/${encodeURIComponent(this.#name)}${act}`;
  }
}
