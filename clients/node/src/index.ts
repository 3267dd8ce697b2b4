import { invalid } from "./error";
import { Servers } from "./servers";
import { Source } from "./source";

export { NivisError } from "./error";

export interface Options {
  /** It is sent to the servers, if it is not empty. */
  token?: string | undefined;
  /** A PEM file of the authorities to trust, in place of Node's. */
  caFile?: string | undefined;
  /** It bounds each call as a whole, over all its attempts. The default is 5,000. */
  timeoutMs?: number | undefined;
}

/** Issues integer IDs from a grant. Its first call borrows one. */
export interface Numbers<Key extends unknown[] = []> {
  /** A new ID. It waits for a server only if nothing usable is held. */
  nextId(...key: Key): Promise<bigint>;
  /**
   * A new ID from what is held. It throws `unavailable` where `nextId` would wait for a server.
   * A burst that is `max_lead` ahead of the clock blocks until the next tick.
   */
  nextIdSync(...key: Key): bigint;
  /** Resolves once a grant is held. */
  ready(): Promise<void>;
}

/** Issues Snowflake IDs that fall on the same shard as a key. */
export type Genes = Numbers<[key: bigint | number]>;

/** Fetches each ID from a server. */
export interface Texts {
  nextId(key?: string | bigint | number): Promise<string>;
}

/** Borrows from the servers of one store. Each process or worker thread needs its own. */
export interface Client {
  snowflake(name: string): Numbers;
  gene(name: string): Genes;
  /** Each ID of a strict counter costs a request, so `nextIdSync` refuses one. */
  segment(name: string): Numbers;
  order(name: string): Texts;
  serial(name: string): Texts;
  /** Any generator, as text. */
  generator(name: string): Texts;
  /**
   * Fails every waiting and later call, and gives the borrowed worker ids back. It takes at most the
   * timeout, never rejects, and may be repeated.
   */
  close(): Promise<void>;
}

/**
 * A client of the servers at these base URLs, given as an array or between commas. It checks its
 * arguments, but contacts no server until an ID is needed.
 */
export function connect(urls: string | readonly string[], options: Options = {}): Client {
  const servers = new Servers(urls, options);
  const sources: Source[] = [];
  let closing: Promise<void> | undefined;

  const source = (kind: string, name: string): Source => {
    const made = new Source(servers, kind, name);
    sources.push(made);
    return made;
  };
  const generator = shared((name): Texts => ({ nextId: async (key) => servers.fetch(name, textKey(key), String) }));
  return {
    snowflake: shared((name) => source("snowflake", name)),
    segment: shared((name) => source("segment", name)),
    gene: shared((name) => genes(source("gene", name))),
    order: generator,
    serial: generator,
    generator,
    close: () => (closing ??= servers.close(() => Promise.all(sources.map((each) => each.release())))),
  };
}

/** Makes one handle for each name. */
function shared<Handle>(make: (name: string) => Handle): (name: string) => Handle {
  const handles = new Map<string, Handle>();
  return (name) => {
    let handle = handles.get(name);
    if (handle === undefined) {
      if (!isText(name)) throw invalid('the name of a generator must be text that is not empty, such as "snowflake"');
      handles.set(name, (handle = make(name)));
    }
    return handle;
  };
}

function genes(source: Source): Genes {
  const implant = (key: bigint, id: bigint): bigint => {
    const { shards } = source;
    return id + (((key % shards) + shards - (id % shards)) % shards);
  };
  return {
    nextId: async (key) => implant(geneKey(key), await source.nextId()),
    nextIdSync: (key) => implant(geneKey(key), source.nextIdSync()),
    ready: () => source.ready(),
  };
}

/** Half of a surrogate pair has no form in a URL. */
const isText = (value: unknown): value is string => typeof value === "string" && /^\P{Surrogate}+$/u.test(value);

const isWhole = (value: unknown): value is bigint | number => typeof value === "bigint" || Number.isSafeInteger(value);

function geneKey(key: unknown): bigint {
  if (isWhole(key) && key >= 0 && key <= 0xffff_ffff_ffff_ffffn) return BigInt(key);
  throw invalid(`the key ${describe(key)} does not fit; use a bigint from 0 to 2^64 - 1, or a whole number below 2^53`);
}

function textKey(key: unknown): string | undefined {
  if (key === undefined) return undefined;
  if (isText(key) || isWhole(key)) return String(key);
  throw invalid(`the key ${describe(key)} does not fit; use some text, a bigint, or a whole number below 2^53`);
}

const describe = (key: unknown): string =>
  typeof key === "string"
    ? JSON.stringify(key)
    : typeof key === "number" || typeof key === "bigint"
      ? String(key)
      : `of type ${typeof key}`;
