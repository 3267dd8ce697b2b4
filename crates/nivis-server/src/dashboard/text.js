// The page's language, and numbers and times as people read them.

import { remembered } from "./remembered.js";
import { WORDS } from "./words.js";

/** @typedef {keyof typeof WORDS} Word */

const chosen = remembered("localStorage", "nivis-language");

export const isChinese = () => (chosen.get() || navigator.language).startsWith("zh");
const language = () => (isChinese() ? "zh-CN" : "en");

export function switchLanguage() {
  chosen.set(isChinese() ? "en" : "zh-CN");
}

/**
 * @param {Word} word
 * @param {Record<string, string>} [values] What stands for each `{name}`.
 */
export function text(word, values = {}) {
  return WORDS[word][isChinese() ? 1 : 0].replace(/\{(\w+)\}/g, (_, name) => values[name] ?? "");
}

/**
 * The text for something that the server names by a code, if the page knows that code.
 * @param {string} group
 * @param {string | null} code
 * @param {Record<string, string>} [values]
 */
export function coded(group, code, values) {
  const word = `${group}_${code}`;
  return word in WORDS ? text(/** @type {Word} */ (word), values) : null;
}

/** Fills in the parts of the page that are written in index.html. */
export function translatePage() {
  document.documentElement.lang = language();
  for (const node of document.querySelectorAll("[data-text]")) {
    node.textContent = text(/** @type {Word} */ (node.getAttribute("data-text")));
  }
  for (const node of document.querySelectorAll("[data-hint]")) {
    node.setAttribute("placeholder", text(/** @type {Word} */ (node.getAttribute("data-hint"))));
  }
}

/** @param {string | number} number Digits are not rounded, however many they are. */
export const whole = (number) =>
  (typeof number === "string" ? BigInt(number) : Math.round(number)).toLocaleString("en");

/** @param {number} rate */
export const perSecond = (rate) => (rate > 0 && rate < 10 ? rate.toFixed(1) : whole(rate));

/** @type {[string, number][]} */
const UNITS = [
  ["day", 864e5],
  ["hour", 36e5],
  ["minute", 6e4],
];

/** @param {number} ms */
export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? ["second", 1000];
  return Math.floor(Math.max(0, ms) / size).toLocaleString(language(), { style: "unit", unit, unitDisplay: "short" });
}

/** @param {number} ms */
export const ago = (ms) => (ms < 5000 ? text("justNow") : text("ago", { time: duration(ms) }));

/**
 * The viewer's local time. Swedish writes it as ISO 8601 does, so no day is taken for a month.
 * @param {string | number} time
 */
export const moment = (time) => new Date(time).toLocaleString("sv-SE");

/**
 * The same, to the millisecond and with its offset from UTC.
 * @param {string} time
 */
export function exactMoment(time) {
  const date = new Date(time);
  // A wrong layout can give a year that a Date cannot hold.
  if (Number.isNaN(date.getTime())) return time;
  const offset = new Intl.DateTimeFormat("en", { timeZoneName: "longOffset" }).formatToParts(date).at(-1)?.value;
  return `${moment(time)}.${String(date.getMilliseconds()).padStart(3, "0")} ${offset?.replace("GMT", "UTC")}`;
}
