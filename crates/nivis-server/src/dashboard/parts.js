// Pieces that several sections use. Each state has a word and a shape as well as a colour.

import { element, make } from "./dom.js";
import { ago, coded, isChinese, moment, text } from "./text.js";

/** @import { Content } from "./dom.js" */
/** @import { Failure, Feed, PagedFeed } from "./api.js" */
/** @import { Word } from "./text.js" */
/** @typedef {keyof typeof SHAPES} Tone */

/** A tick, a warning triangle, a cross and a dash. */
const SHAPES = {
  good: "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M5.2 8.2l2 2 3.6-4.2",
  warn: "M8 1.8 1.3 13.7h13.4zM8 6.4v3.2M8 11.7v.1",
  bad: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  calm: "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M5.5 8h5",
};
const PLOT_POINTS = 30;

/** @param {Tone} tone */
export const icon = (tone) =>
  make(`svg.icon.${tone}`, { viewBox: "0 0 16 16", "aria-hidden": "true" }, make("path", { d: SHAPES[tone] }));

/**
 * @param {Tone} tone
 * @param {string} label
 * @param {boolean} [isStale] Then it says that it is of the past, and has no colour.
 */
export function badge(tone, label, isStale = false) {
  const [shown, words] = isStale ? /** @type {const} */ (["calm", text("was", { state: label })]) : [tone, label];
  return make(`span.badge.${shown}`, { "data-urgent": "" }, icon(shown), words);
}

/**
 * A sentence of the page, and the server's own words, which are English. In Chinese those are folded away.
 * @param {Content} sentence
 * @param {string | null} [detail]
 */
export function explained(sentence, detail) {
  const words = detail && make("p.detail", { lang: "en" }, detail);
  const folded = words && isChinese() ? element("details", element("summary", text("serverWords")), words) : words;
  return element("div", element("p", sentence), folded);
}

/** @type {(tone: Tone, sentence: Content, detail?: string | null) => Element} */
export const note = (tone, sentence, detail) => element("div.note", icon(tone), explained(sentence, detail));

/** @type {(code: string | null, status?: number) => string} */
export const errorText = (code, status = 0) =>
  coded("error", code, { status: String(status) }) ?? text("otherError", { code: String(code) });

/** @param {Failure} failure */
export const failureNote = ({ code, status, detail }) => note("bad", errorText(code, status), detail);

/** @param {Feed<any>} feed */
export const lastTrue = ({ at }) => text("lastTrue", { time: moment(at), ago: ago(Date.now() - at) });

/**
 * Why a feed has nothing to show, or why what it shows is old.
 * @param {Feed<any>} feed
 */
export function feedNotice(feed) {
  const { failure, value } = feed;
  const age = value && feed.isStale ? lastTrue(feed) : "";
  const sentences = [failure && errorText(failure.code, failure.status), age]
    .filter(Boolean)
    .join(isChinese() ? "" : " ");
  const notice = sentences ? note(failure ? "bad" : "calm", sentences, failure?.detail) : null;
  return make(
    "div",
    { "data-key": "notice", "data-urgent": "" },
    notice ?? (!value && element("p.empty", text("loading"))),
  );
}

/** @param {[string, Content][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return element("dl", ...shown.map(([label, value]) => element("div", element("dt", label), element("dd", value))));
}

/**
 * Adds to the rates that a plot shows.
 * @type {(rates: number[] | undefined, rate: number | null) => number[]}
 */
export const withRate = (rates = [], rate) => (rate === null ? [] : [...rates, rate].slice(-PLOT_POINTS));

/** @param {number[]} rates */
export function plot(rates) {
  const [top, first] = [Math.max(1, ...rates), PLOT_POINTS - rates.length];
  const points = rates.map((rate, at) => `${first + at},${(96 - (92 * rate) / top).toFixed(1)}`).join(" ");
  const shapes = [
    make("polygon", { points: `${first},100 ${points} ${PLOT_POINTS - 1},100` }),
    make("polyline", { points }),
  ];
  const frame = { viewBox: `0 0 ${PLOT_POINTS - 1} 100`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return make("svg.plot", frame, rates.length > 1 && rates.some(Boolean) && shapes);
}

// The roles are spelt out, since on a phone the style sheet makes rows into cards, and browsers then drop them.

/**
 * @param {Word[]} columns
 * @param {Element[]} groups From `rows`.
 */
export function table(columns, groups) {
  const headings = columns.map((word) => make(`th.${word}`, { role: "columnheader" }, text(word)));
  return make("table", { role: "table" }, element("thead", make("tr", { role: "row" }, headings)), groups);
}

/**
 * The rows about one thing.
 * @param {string} key
 * @param {(Element | false)[][]} lines The cells of each. One that has none is left out.
 */
export function rows(key, ...lines) {
  const filled = lines.filter((cells) => cells.some(Boolean));
  return make("tbody", { "data-key": key }, ...filled.map((cells) => make("tr", { role: "row" }, cells)));
}

/** @type {(column: Word, content: Content, span?: number) => Element} */
export const cell = (column, content, span = 1) =>
  make(`td.${column}`, { role: "cell", "data-label": text(column), colspan: String(span) }, content);

/**
 * The buttons stay focusable when they lead nowhere, so the keyboard keeps its place on the last page.
 * @param {PagedFeed<any>} feed
 */
export function pageButtons({ trail, value }) {
  /** @type {(way: "previous" | "next", leads: boolean) => Element} */
  const button = (way, leads) =>
    make("button", { type: "button", "data-value": way, "aria-disabled": String(!leads) }, text(`page_${way}`));
  return trail.length > 0 || value?.next ? [button("previous", trail.length > 0), button("next", !!value?.next)] : [];
}

/**
 * What is wrong with a generator, and what to do about it.
 * @param {GeneratorReport} report
 */
export function troubleText({ state, code, counter }) {
  if (counter?.fallen) return text("fallenAdvice");
  if (code === "exhausted" && state === "degraded") return text("nearlyFull");
  return `${errorText(code)} ${text(state === "degraded" ? "stillIssues" : "cannotIssue")}`;
}

/** @param {{ host: string, pid: number, client?: string }} holder */
export function hostText({ host, pid, client }) {
  return text(client ? "borrower" : "process", { host, pid: String(pid), client: client ?? "" });
}
