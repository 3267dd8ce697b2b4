import { X509Certificate } from "node:crypto";
import { setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { performance } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";

import { NivisError, closed, invalid, messageOf, timedOut } from "./error";
import type { Options } from "./index";

export const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const SILENCE = "no answer";
const MAX_REPLY_BYTES = 16 << 20;
/** More than any name and key need. A server refuses a very long path with no problem object. */
const MAX_PATH_BYTES = 4096;

export type Reply = Record<string, unknown>;

interface Call<T> {
  path: string;
  /** It is called anew for each attempt. */
  body?: () => object;
  /** It throws if the reply is not what was asked for, and the next server is then tried. */
  read: (reply: Reply) => T;
  /** With a deadline, somebody is waiting, so the call keeps the process alive. */
  deadline?: number;
  signal?: AbortSignal;
}

/** Sends each request to the first server that answers it. */
export class Servers {
  readonly timeoutMs: number;
  readonly #life = new AbortController();
  readonly #servers: { url: URL; prefix: string; agent: http.Agent }[];
  readonly #headers: Record<string, string> = { "content-type": "application/json" };
  #answered = 0;

  constructor(urls: unknown, options: Options) {
    const list: unknown = typeof urls === "string" ? urls.split(",") : urls;
    if (!Array.isArray(list) || list.length === 0)
      throw invalid('give at least one server, such as ["http://ids-1:8080"]');
    if (Object(options) !== options) throw invalid("the options must be an object, such as { token }");
    const { token = "", caFile, timeoutMs = 5000, ...others } = options;
    for (const other in others) throw invalid(`there is no option ${other}; there are token, caFile and timeoutMs`);
    if (typeof token !== "string" || /[^ -~]/.test(token)) {
      throw invalid("the token must be a string of printable ASCII; if it was read from a file, trim the line break");
    }
    if (typeof timeoutMs !== "number" || !(timeoutMs >= 1 && timeoutMs <= LONGEST_TIMER_MS)) {
      throw invalid(`timeoutMs ${timeoutMs} does not fit; give a number from 1 to ${LONGEST_TIMER_MS}`);
    }
    const pool = { keepAlive: true, maxSockets: 64, ca: caFile === undefined ? undefined : readAuthority(caFile) };
    this.#servers = list.map(parseServer).map((url) => ({
      url,
      prefix: url.pathname.replace(/\/+$/, ""),
      agent: new (url.protocol === "https:" ? https : http).Agent(pool),
    }));
    if (token) this.#headers.authorization = `Bearer ${token}`;
    this.timeoutMs = timeoutMs;
    setMaxListeners(0, this.life);
  }

  /** It is aborted when the client is closed. */
  get life(): AbortSignal {
    return this.#life.signal;
  }

  async close(farewell: () => Promise<unknown>): Promise<void> {
    this.#life.abort();
    await farewell();
    for (const { agent } of this.#servers) agent.destroy();
  }

  /** Gets one ID, in as many rounds as fit before the deadline. */
  async fetch<T>(
    name: string,
    key: string | undefined,
    parse: (id: string) => T,
    began = performance.now(),
  ): Promise<T> {
    const deadline = began + this.timeoutMs;
    const path = `/v1/ids/${encodeURIComponent(name)}${key === undefined ? "" : `?key=${encodeURIComponent(key)}`}`;
    const read = ({ ids }: Reply): T =>
      Array.isArray(ids) && typeof ids[0] === "string" ? parse(ids[0]) : unreadable();
    let cause: string | undefined;
    for (let failures = 0; !this.life.aborted; failures++) {
      if (performance.now() >= deadline) throw timedOut(name, this.timeoutMs, cause ?? SILENCE);
      try {
        return await this.round({ path, read, deadline, signal: this.life });
      } catch (error) {
        if (error instanceof NivisError) throw error;
        // A round that was cut short says less than the one before.
        if (cause === undefined || performance.now() < deadline) cause = messageOf(error);
      }
      await this.pause(Math.min(backoffMs(failures), deadline - performance.now()), true);
    }
    throw closed();
  }

  /** Waits for a time, or until the client is closed. */
  async pause(ms: number, keepsAlive: boolean): Promise<void> {
    await delay(Math.max(Math.ceil(ms), 1), undefined, { ref: keepsAlive, signal: this.life }).catch(() => undefined);
  }

  /** Tries each server once. It throws a `NivisError` for a final refusal, and otherwise the last failure. */
  async round<T>(call: Call<T>): Promise<T> {
    if (call.path.length > MAX_PATH_BYTES) {
      throw invalid(
        `the name and key make a path of ${call.path.length} bytes, and ${MAX_PATH_BYTES} fit; use shorter ones`,
      );
    }
    const all = this.#servers;
    let failure = SILENCE;
    for (const server of [...all.slice(this.#answered), ...all.slice(0, this.#answered)]) {
      const limitMs = Math.min(this.timeoutMs / all.length, (call.deadline ?? Infinity) - performance.now());
      if (limitMs <= 0 || call.signal?.aborted) break;
      try {
        const options = { agent: server.agent, path: server.prefix + call.path, headers: this.#headers };
        const reply = interpret(...(await post(server.url, options, call, limitMs)));
        const result = reply instanceof NivisError ? reply : call.read(reply);
        this.#answered = all.indexOf(server);
        if (result instanceof NivisError) throw result;
        return result;
      } catch (error) {
        if (error instanceof NivisError) throw error;
        failure = `${server.url.origin}${server.prefix}: ${messageOf(error)}`;
      }
    }
    throw new Error(failure);
  }
}

/** The pause after a failed round. It is jittered, so that clients do not all return at once. */
export const backoffMs = (earlierFailures: number): number =>
  Math.min(20 * 2 ** earlierFailures, 1000) * (1 - Math.random() / 4);

export function unreadable(prefix = ""): never {
  throw new Error(`${prefix}the reply is not one that nivis gives`);
}

function post<T>(url: URL, options: http.RequestOptions, call: Call<T>, limitMs: number): Promise<[number, string]> {
  return new Promise((resolve, reject) => {
    // The agent decides whether this is over TLS.
    const request = http.request(url, { ...options, method: "POST", signal: call.signal });
    const fail = (error: Error): void => {
      clearTimeout(timer);
      request.destroy();
      reject(error);
    };
    // This timer alone decides whether the request keeps the process alive.
    const timer = setTimeout(fail, Math.ceil(limitMs) + 1, new Error(SILENCE));
    if (call.deadline === undefined) timer.unref();
    request.on("socket", (socket) => socket.unref()).on("error", fail);
    request.on("response", (response) => {
      let text = "";
      response.setEncoding("utf8").on("error", fail);
      response.on("data", (chunk: string) => {
        if ((text += chunk).length > MAX_REPLY_BYTES) fail(new Error("the reply is too long to be from nivis"));
      });
      response.on("end", () => {
        clearTimeout(timer);
        resolve([response.statusCode ?? 0, text]);
      });
    });
    request.end(call.body && JSON.stringify(call.body()));
  });
}

/** A body that nivis did not write is never quoted, since a proxy may echo the token in it. */
function interpret(status: number, text: string): Reply | NivisError {
  let reply: Reply = {};
  try {
    reply = Object(JSON.parse(text)) as Reply;
  } catch {
    // It then lacks the fields that its reader needs.
  }
  if (status < 300) return reply;
  const { code, detail } = reply;
  if (status < 400 || typeof code !== "string" || typeof detail !== "string") unreadable(`HTTP ${status}: `);
  // A rate is counted on each server, and fills again.
  if (status >= 500 || status === 429) throw new Error(`${code}: ${detail}`);
  return new NivisError(code, detail);
}

function parseServer(entry: unknown, index: number): URL {
  const text = String(entry).trim();
  if (/[@?#]/.test(text)) {
    // The URL may hold a secret, so it is not shown.
    throw invalid(
      `server ${index + 1} has a user, a query or a fragment; give only its base URL, and any token as an option`,
    );
  }
  if (/^https?:\/\/[^/,]+(\/|$)/i.test(text) && URL.canParse(text)) return new URL(text);
  throw invalid(`the server ${JSON.stringify(text)} is no HTTP or HTTPS URL; write it like "http://ids-1:8080"`);
}

function readAuthority(file: string): string {
  try {
    const pem = readFileSync(file, "utf8");
    new X509Certificate(pem); // An agent would accept any text, and then trust nobody.
    return pem;
  } catch (error) {
    throw invalid(
      `caFile ${JSON.stringify(file)} gives no certificate (${messageOf(error)}); name the authority's PEM file`,
    );
  }
}
