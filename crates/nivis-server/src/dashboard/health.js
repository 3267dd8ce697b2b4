// Is it healthy?

import { Feed } from "./api.js";
import { byId, element, make, show } from "./dom.js";
import { badge, errorText, explained, facts, icon, lastTrue, note, plot, troubleText, withRate } from "./parts.js";
import { ago, duration, moment, perSecond, text, whole } from "./text.js";

/** @import { Content } from "./dom.js" */
/** @import { Tone } from "./parts.js" */

/** @type {Record<Health["status"], Tone>} */
const TONES = { ready: "good", degraded: "warn", unready: "bad", stopping: "warn" };

/** @type {Feed<Health>} */
const feed = new Feed("stores", 2000);
let plotted = { at: 0, rates: /** @type {number[]} */ ([]) };

/** @returns {[Tone, string, Content]} The verdict, and what it means. */
function verdict() {
  const { value, failure } = feed;
  const age = value && element("p", feed.isStale ? lastTrue(feed) : text("asOf", { time: moment(feed.at) }));
  if (failure) {
    return ["bad", text("verdict_unknown"), [explained(errorText(failure.code, failure.status), failure.detail), age]];
  }
  // Nothing is called healthy before the store's counters have been seen.
  if (!value || feed.isStale || (value.status === "ready" && value.counters.age_ms === null)) {
    return ["calm", text("checking"), age];
  }
  const meaning = element("div", element("p", text(`meaning_${value.status}`)));
  return [TONES[value.status], text(`verdict_${value.status}`), [meaning, age]];
}

/**
 * @param {string} label
 * @param {[Tone, string]} state
 * @param {Content} about
 * @param {number | null} [ageMs] How old it was when the server answered.
 */
function check(label, [tone, state], about, ageMs) {
  const age =
    typeof ageMs === "number" &&
    text(tone === "good" ? "confirmed" : "lastRead", { ago: ago(ageMs + Date.now() - feed.at) });
  return element(
    "li",
    element("h3", label),
    badge(tone, state, feed.isStale),
    element("p.about", about),
    make("p.age", { "data-urgent": "" }, age),
  );
}

/** @param {Health} health */
function checks({ stores, counters, generators }) {
  /** @param {StoreHealth} store */
  const storeCheck = ({ part, state, at, age_ms }) =>
    check(text(part), [state === "ok" ? "good" : "bad", text(`store_${state}`)], element("span.mono", at), age_ms);
  /** @returns {[Tone, string]} */
  const counterState = () => {
    if (counters.fallen > 0) return ["bad", text("someFallen", { count: whole(counters.fallen) })];
    if (counters.code || stores[0]?.state === "down") return ["warn", text("cannotCheck")];
    if (stores[0]?.state === "lost_writes") return ["bad", text("allStopped")];
    return counters.age_ms === null ? ["calm", text("checking")] : ["good", text("noneFallen")];
  };
  /** @type {[Tone, string]} */
  const generatorState =
    generators.troubled > 0
      ? ["warn", text("someTroubled", { count: whole(generators.troubled) })]
      : ["good", text("noneTroubled")];
  const counted = counters.age_ms !== null && text("inStore", { count: whole(counters.total) });
  return [
    ...stores.map(storeCheck),
    !stores.some(({ part }) => part === "witness") && check(text("witness"), ["calm", text("notConfigured")], null),
    check(text("counters"), counterState(), counted, counters.age_ms),
    check(text("generators"), generatorState, text("runningHere", { count: whole(generators.total) }), 0),
  ];
}

/** @param {Health} health */
function troubles({ stores, counters, generators }) {
  /** @type {(tone: Tone, name: string, sentence: string, detail?: string | null) => Element} */
  const trouble = (tone, name, sentence, detail) =>
    make("li", { "data-key": name }, note(tone, [element("b", name), sentence], detail));
  /** @param {number} count */
  const more = (count) => count > 0 && element("li.muted", text("andMore", { count: whole(count) }));
  const fallen = new Set(counters.named.map(({ name }) => name));
  const isStoreDown = stores[0]?.state === "down";
  return [
    ...stores.map(
      ({ part, state, problem }) => state !== "ok" && trouble("bad", text(part), text(`advice_${state}`), problem),
    ),
    !isStoreDown && counters.code && trouble("warn", text("counters"), errorText(counters.code), counters.problem),
    ...counters.named.map(({ name, vanished }) =>
      trouble("bad", name, text(vanished ? "vanishedAdvice" : "fallenAdvice")),
    ),
    more(counters.fallen - counters.named.length),
    ...generators.named
      .filter(({ name }) => !fallen.has(name))
      .map((it) => trouble(it.state === "degraded" ? "warn" : "bad", it.name, troubleText(it), it.problem)),
    more(generators.troubled - generators.named.length),
  ];
}

function draw() {
  const { value, at } = feed;
  const [tone, words, meaning] = verdict();
  byId("health").className = `card is-${tone}${feed.isStale ? " stale" : ""}`;
  document.title = `${words} · nivis`;
  show("verdict", icon(tone), words);
  show("meaning", meaning);
  if (at !== plotted.at) plotted = { at, rates: withRate(plotted.rates, value?.rate ?? null) };
  show(
    "figures",
    value && [
      facts([
        [text("perSecond"), value.rate === null ? "–" : perSecond(value.rate)],
        [text("issuedHere"), whole(value.issued)],
      ]),
      plot(plotted.rates),
    ],
  );
  show("checks", value && checks(value));
  show("troubles", value && troubles(value));
  /** @param {Health} health */
  const about = ({ version, uptime_ms, connections }) =>
    text("about", { version, uptime: duration(uptime_ms), count: whole(connections) });
  show("about", value && about(value));
}

byId("check-now").addEventListener("click", () => feed.refresh("?fresh=true"));

/** @type {import("./main.js").Section} */
export const health = {
  id: "health",
  feed,
  draw,
  isFor: (visitor) => visitor.may_see_status,
  open() {
    plotted = { at: 0, rates: [] };
    feed.follow("v1/health");
  },
};
