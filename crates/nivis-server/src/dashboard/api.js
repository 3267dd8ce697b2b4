// Asks the server, and keeps its answers with their age. Addresses are relative, so a proxy may add a prefix.

import { remembered } from "./remembered.js";

/** Longer than the server takes to say that its store is down. */
const TIMEOUT_MS = 15000;
/** The routes that are polled this often never wait long for the store, so a slow one means a frozen server. */
const SLOW_MS = 3000;

// Two servers behind one proxy must not be sent each other's token.
export const token = remembered("sessionStorage", `nivis-token ${location.pathname}`);

/** Has the events `change`, when there is something new to show, and `unauthenticated`. */
export const events = new EventTarget();

export class Failure extends Error {
  /**
   * @param {string} code One of the server's, or `unreachable`, `no_answer` or `not_nivis`.
   * @param {{ detail?: string, status?: number }} [more]
   */
  constructor(code, { detail = "", status = 0 } = {}) {
    super(code);
    this.code = code;
    this.detail = detail;
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {string} field One that the reply must have, which a proxy's own page does not.
 * @param {object | undefined} body
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
async function ask(path, field, body, signal) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  const text = await response.text();
  let reply = null;
  try {
    reply = JSON.parse(text);
  } catch {
    // It is reported below, like any other reply that is not the server's.
  }
  if (response.ok && reply?.[field] !== undefined) return reply;
  const isOurs = response.headers.get("Content-Type") === "application/problem+json" && typeof reply?.code === "string";
  throw isOurs ? new Failure(reply.code, reply) : new Failure("not_nivis", { status: response.status });
}

/**
 * One question to the server, and the latest answer.
 * @template T
 */
export class Feed {
  /** @type {T | null} */
  value = null;
  /** When `value` was asked for, by this browser's clock. */
  at = 0;
  /** @type {Failure | null} */
  #failure = null;
  /** @type {{ path: string, body?: object } | null} */
  #question = null;
  /** @type {{ since: number, controller: AbortController } | null} */
  #pending = null;
  #endedAt = 0;
  #field;
  #everyMs;

  /**
   * @param {keyof T & string} field One that every reply has.
   * @param {number} [everyMs] The pause before it is asked again.
   */
  constructor(field, everyMs = Infinity) {
    this.#field = field;
    this.#everyMs = everyMs;
  }

  /** What is wrong with the latest request, even one that has not given up yet. */
  get failure() {
    const isSlow = this.#everyMs < SLOW_MS && this.#pending && Date.now() - this.#pending.since > SLOW_MS;
    return this.#failure ?? (isSlow ? new Failure("no_answer") : null);
  }

  /** Whether `value` may no longer be true: a request failed, or none was made while the page was hidden. */
  get isStale() {
    return !!this.failure || Date.now() - this.at > this.#everyMs + 2 * SLOW_MS;
  }

  /**
   * Asks a new question. The answer to the old one shows until this is answered, or fails.
   * @param {string} path
   * @param {object} [body]
   */
  follow(path, body) {
    this.#question = { path, body };
    return this.#load(path, true);
  }

  /** Asks again at once, with a `query` for this time only. */
  refresh(query = "") {
    if (this.#question) this.#load(this.#question.path + query, false);
  }

  /** Asks again, if that is due. */
  tick() {
    if (!this.#pending && Date.now() - this.#endedAt >= this.#everyMs) this.refresh();
  }

  /** Stops asking, and drops the answer. */
  clear() {
    this.#pending?.controller.abort();
    this.value = this.#failure = this.#question = this.#pending = null;
  }

  /**
   * @param {string} path
   * @param {boolean} isNew
   */
  async #load(path, isNew) {
    this.#pending?.controller.abort();
    const pending = (this.#pending = { since: Date.now(), controller: new AbortController() });
    const { signal } = pending.controller;
    const timer = setTimeout(() => pending.controller.abort(), TIMEOUT_MS);
    const outcome = await ask(path, this.#field, this.#question?.body, signal).catch((error) =>
      error instanceof Failure ? error : new Failure(signal.aborted ? "no_answer" : "unreachable"),
    );
    clearTimeout(timer);
    if (this.#pending !== pending) return;
    this.#pending = null;
    this.#endedAt = Date.now();
    this.#failure = outcome instanceof Failure ? outcome : null;
    if (!this.#failure) [this.value, this.at] = [outcome, pending.since];
    else if (isNew) this.value = null;
    events.dispatchEvent(new Event(this.#failure?.code === "unauthenticated" ? "unauthenticated" : "change"));
  }
}

/**
 * A feed of one page of a list.
 * @template {{ next: string | null }} T
 * @extends {Feed<T>}
 */
export class PagedFeed extends Feed {
  /** The cursor of each page up to this one, apart from the first. @type {string[]} */
  trail = [];
  #path = "";

  /**
   * @param {string} route
   * @param {Record<string, string>} parameters
   */
  open(route, parameters) {
    this.#path = `${route}?${new URLSearchParams(parameters)}`;
    this.trail = [];
    this.follow(this.#path);
  }

  /** @param {string} way `next` or `previous`. */
  turn(way) {
    const next = this.value?.next;
    if (way !== "next") this.trail.pop();
    else if (next && next !== this.trail.at(-1)) this.trail.push(next);
    // Selected rows of the page before would otherwise stay.
    getSelection()?.removeAllRanges();
    this.follow(this.#path + (this.trail.length > 0 ? `&after=${this.trail.at(-1)}` : ""));
  }
}
