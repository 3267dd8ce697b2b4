// Where is my generator?

import { PagedFeed } from "./api.js";
import { control, element, make, onButton, onEntry, show } from "./dom.js";
import {
  badge,
  cell,
  facts,
  feedNotice,
  note,
  pageButtons,
  plot,
  rows,
  table,
  troubleText,
  withRate,
} from "./parts.js";
import { ago, coded, duration, perSecond, text, whole } from "./text.js";

/** @import { Tone } from "./parts.js" */

const PAGE_ROWS = 10;
/** @type {Record<Found["state"], Tone>} */
const TONES = { idle: "calm", retired: "calm", ready: "good", degraded: "warn", unavailable: "bad" };

/** @type {PagedFeed<SearchPage>} */
const feed = new PagedFeed("found", 2000);
let plotted = { at: 0, rates: /** @type {Map<string, number[]>} */ (new Map()) };

/** @param {Found} found */
const keyOf = ({ origin, name }) => `${origin} ${name}`;

function search() {
  feed.open("v1/search", { q: control("query").value.trim(), limit: String(PAGE_ROWS) });
}

/** @param {{ first: string, last: string }} range */
const rangeText = ({ first, last }) => element("span.mono", `${first} – ${last}`);

/**
 * The cells under "Current range", "Next range" and "Next in the store".
 * @param {Found} found
 */
function holdings({ window, counter, stored }) {
  if (window) {
    const { workers, left_ms, lead_ms, lag_ms, free_workers, end } = window;
    const held = workers.length > 4 ? `${workers[0]} … ${workers.at(-1)} (${workers.length})` : workers.join(", ");
    const details = facts([
      [text("workerId"), held],
      [text("windowLeft"), duration(left_ms)],
      [text("freeWorkers"), whole(free_workers)],
      [text("lead"), lead_ms >= 1000 && duration(lead_ms)],
      [text("lag"), lag_ms >= 1000 && duration(lag_ms)],
      [text("layoutEnds"), end.split("T")[0]],
    ]);
    return [cell("grant", details, 3)];
  }
  const [current, next, ...later] = counter?.ranges ?? [];
  /** @param {import("./text.js").Word} word */
  const muted = (word) => counter && element("span.muted", text(word));
  const used = counter?.period_used;
  const period = typeof used === "number" && text("periodUsed", { share: `${(100 * used).toFixed(1)}%` });
  const more = later.length > 0 && element("p.muted", text("moreRanges", { count: whole(later.length) }));
  const isStrict = counter?.ordering === "strict";
  return [
    cell("currentRange", current ? rangeText(current) : muted(isStrict ? "strictOrder" : "noRange")),
    cell("nextRange", next ? [rangeText(next), more] : !isStrict && muted("notFetched")),
    cell("nextStored", [
      stored && !stored.vanished && element("span.mono", stored.next),
      period && element("p.muted", period),
    ]),
  ];
}

/** @param {Found} found */
function row(found) {
  const { name, kind, origin, state, rate, issued, stored, counter, problem } = found;
  const hasFallen = stored?.fallen || counter?.fallen;
  const shown = stored?.retired ? "retired" : state;
  const mark = hasFallen
    ? badge("bad", text(stored?.vanished ? "vanished" : "fallen"), feed.isStale)
    : badge(TONES[shown], text(`state_${shown}`), feed.isStale);
  const sort = origin === "generator" ? (coded("kind", kind) ?? kind) : text(`origin_${origin}`);
  const advice = hasFallen ? text(stored?.vanished ? "vanishedAdvice" : "fallenAdvice") : problem && troubleText(found);
  const isUsed = state !== "idle";
  return rows(
    keyOf(found),
    [
      cell("name", [element("b", name), element("p.muted", sort)]),
      cell("state", mark),
      cell("perSecond", isUsed && [plot(plotted.rates.get(keyOf(found)) ?? []), rate === null ? "–" : perSecond(rate)]),
      cell("issuedHere", isUsed && whole(issued)),
      ...holdings(found),
    ],
    [!!advice && cell("problem", note(hasFallen ? "bad" : TONES[state], advice, problem), 7)],
  );
}

/** @param {Confirmed} store */
function storeNotice({ age_ms, code, problem }) {
  const known = age_ms === null ? text("onlyOurs") : text("storeAsOf", { ago: ago(age_ms + Date.now() - feed.at) });
  const notice = code
    ? note("warn", `${text("storeUnread")} ${known}`, problem)
    : age_ms === null && note("calm", `${text("storeBeingRead")} ${known}`);
  return make("div", { "data-key": "store", "data-urgent": "" }, notice);
}

function draw() {
  const { value, at, trail } = feed;
  if (at !== plotted.at) {
    const rates = value?.found.map(
      (it) => /** @type {const} */ ([keyOf(it), withRate(plotted.rates.get(keyOf(it)), it.rate)]),
    );
    plotted = { at, rates: new Map(rates) };
  }
  const found = value?.found ?? [];
  const list =
    found.length > 0 &&
    table(["name", "state", "perSecond", "issuedHere", "currentRange", "nextRange", "nextStored"], found.map(row));
  show("found", feedNotice(feed), value && storeNotice(value.store), list);
  const count = value && text(value.total > 0 ? "foundCount" : "noneFound", { count: whole(value.total) });
  const page = (trail.length > 0 || value?.next) && text("pageNumber", { page: whole(trail.length + 1) });
  show("found-count", count, page);
  show("found-pages", pageButtons(feed));
}

onEntry("search", search);
onButton("found-pages", (way) => feed.turn(way));

/** @type {import("./main.js").Section} */
export const finder = { id: "finder", feed, draw, isFor: (visitor) => visitor.may_see_status, open: search };
