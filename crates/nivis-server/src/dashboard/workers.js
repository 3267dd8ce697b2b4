// Who holds which worker id, on every node.

import { PagedFeed } from "./api.js";
import { byId, control, element, onButton, show } from "./dom.js";
import { health } from "./health.js";
import { badge, cell, feedNotice, hostText, pageButtons, rows, table } from "./parts.js";
import { moment, text } from "./text.js";

/** @type {Record<WorkerRow["state"], import("./parts.js").Tone>} */
const TONES = { held: "good", released: "calm", lapsed: "warn" };

/**
 * Each request reads the store, so they are rare, and health is the first to miss the server.
 * @type {PagedFeed<WorkerPage>}
 */
const feed = new PagedFeed("workers", 10000);

function open() {
  feed.open("v1/workers", { limit: "20", ...(control("all-workers").checked ? {} : { state: "held" }) });
}

/** @param {WorkerRow} worker */
function row(worker) {
  return rows(`${worker.worker} ${worker.generator}`, [
    cell("generator", element("b", worker.generator)),
    cell("state", badge(TONES[worker.state], text(`worker_${worker.state}`), feed.isStale || !!health.feed.failure)),
    cell("workerId", element("span.mono", String(worker.worker))),
    cell("host", hostText(worker)),
    cell("since", moment(worker.since)),
    cell("until", moment(worker.until)),
  ]);
}

function draw() {
  const workers = feed.value?.workers;
  const list = workers?.length
    ? table(["generator", "state", "workerId", "host", "since", "until"], workers.map(row))
    : workers && element("p.empty", text("noWorkers"));
  show("holders", feedNotice(feed), list);
  show("holder-pages", pageButtons(feed));
}

byId("all-workers").addEventListener("change", open);
onButton("holder-pages", (way) => feed.turn(way));

/** @type {import("./main.js").Section} */
export const workers = { id: "workers", feed, draw, isFor: (visitor) => visitor.may_see_status, open };
