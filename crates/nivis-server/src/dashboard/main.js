// Signs the visitor in, shows the sections that their token allows, and keeps those current.

import { Feed, events, token } from "./api.js";
import { decoder } from "./decoder.js";
import { byId, control, show } from "./dom.js";
import { finder } from "./finder.js";
import { health } from "./health.js";
import { failureNote, note } from "./parts.js";
import { coded, isChinese, switchLanguage, text, translatePage } from "./text.js";
import { workers } from "./workers.js";

/**
 * @typedef {object} Section
 * @property {string} id Its element's.
 * @property {Feed<any>} feed
 * @property {(visitor: Visitor) => boolean} isFor
 * @property {() => void} open Starts its feed.
 * @property {(visitor: Visitor | null) => void} draw
 */

/** @typedef {"tokenWrong" | "tokenEnded" | null} TokenProblem */

const TICK_MS = 500;
const SECTIONS = [health, decoder, finder, workers];

/** It is asked again, since a reload of the server can change what a token allows. @type {Feed<Visitor>} */
const visitor = new Feed("may_decode", 5000);
/** @type {TokenProblem} */
let tokenProblem = null;

function draw() {
  const { value, failure } = visitor;
  for (const section of SECTIONS) {
    const [node, isShown] = [byId(section.id), !!value && section.isFor(value)];
    if (node.hidden && !isShown) continue;
    if (node.hidden) section.open();
    if (!isShown) section.feed.clear();
    node.hidden = !isShown;
    section.draw(value);
  }
  if (byId("health").hidden) document.title = "nivis";
  const limit =
    value && !value.may_see_status && note("calm", text(value.may_decode ? "onlyDecode" : "nothingAllowed"));
  show("notice", value ? limit : failure && failureNote(failure));
  show("token-problem", tokenProblem && text(tokenProblem));
  show("caller", value && token.get() && (coded("caller", value.name) ?? value.name));
  byId("sign-out").hidden = !token.get();
}

/** @param {TokenProblem} problem */
function askForToken(problem) {
  token.set("");
  visitor.clear();
  tokenProblem = problem;
  // Nothing of the visitor may stay, not even what is selected or typed.
  getSelection()?.removeAllRanges();
  for (const form of document.forms) form.reset();
  draw();
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function translate() {
  getSelection()?.removeAllRanges();
  translatePage();
  byId("language").lang = isChinese() ? "en" : "zh-CN";
  draw();
}

function tick() {
  if (document.hidden) return;
  for (const { feed } of [{ feed: visitor }, ...SECTIONS]) feed.tick();
  draw();
}

events.addEventListener("change", draw);
events.addEventListener("unauthenticated", () => {
  askForToken(token.get() ? (visitor.value ? "tokenEnded" : "tokenWrong") : null);
});
byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const offered = control("token").value.trim();
  // No token holds anything else, and a header could not carry it.
  if (!/^[!-~]{1,4096}$/.test(offered)) return askForToken("tokenWrong");
  token.set(offered);
  tokenProblem = null;
  control("token").value = "";
  byId("sign-in").hidden = true;
  await visitor.follow("v1/caller");
  if (visitor.value) document.querySelector("main")?.focus({ preventScroll: true });
});
byId("sign-out").addEventListener("click", () => askForToken(null));
byId("language").addEventListener("click", () => {
  switchLanguage();
  translate();
});
document.addEventListener("visibilitychange", tick);

translate();
visitor.follow("v1/caller");
setInterval(tick, TICK_MS);
