import assert from "node:assert/strict";
import { test } from "node:test";

import { Values, Window } from "../dist/grants.js";
import { small } from "./support.mjs";

/** Takes all that a window gives at one moment. */
function drain(window, now, graceMs = 0) {
  const result = { ids: [], hungry: false };
  while (typeof (result.wait = window.offer(now, graceMs, () => (result.hungry = true))) !== "number") {
    result.ids.push(Number(result.wait.first));
    window.issued(1);
  }
  return result;
}

const fullTicks = (...ticks) => ticks.flatMap((tick) => [0x50, 0x52, 0x54, 0x56].map((low) => (tick << 8) | low));

test("a burst leads the clock only as far as allowed", () => {
  assert.deepEqual(drain(new Window(small, 0), 4), { ids: fullTicks(100, 101, 102, 103), wait: 6, hungry: false });
});

test("an overdue window waits once, then coasts to its horizon", () => {
  const window = new Window(small, 0);
  assert.deepEqual(drain(window, 500, 250), { ids: [], wait: 250, hungry: true });
  assert.deepEqual(drain(window, 750, 250), { ids: fullTicks(110, 111), wait: Infinity, hungry: true });
  assert.deepEqual(drain(new Window(small, 0), 1110), { ids: [], wait: Infinity, hungry: true });
});

test("IDs rise inside the window, whatever the servers' clocks say", () => {
  for (let seed = 1; seed <= 200; seed++) {
    let state = seed;
    const below = (limit) => (state = (state * 48271) % 0x7fffffff) % limit;
    const terms = { ...small, random_start: seed % 2 === 0 };
    const window = new Window(terms, 0);
    let last = 0;
    for (let now = 0; now < 1200; now += below(50) / 10) {
      if (below(50) === 0) {
        terms.now = terms.horizon - below(400);
        terms.coast_from += 100;
        terms.horizon += 100;
        window.renewed(terms, now);
      }
      const offer = window.offer(now, 5, () => {});
      if (typeof offer === "number") continue;
      const count = below(offer.count + 1);
      for (let i = 0n; i < count; i++) {
        const id = Number(offer.first + i * offer.increment);
        const at = 500 + (id >> 8) * 10;
        assert.ok(id > last && (id & 0xf9) === 0x50 && at >= terms.start && at < terms.horizon, `seed ${seed}: ${id}`);
        last = id;
      }
      window.issued(count);
    }
    assert.ok(last > 0);
  }
});

test("values ask for more at half, and expire", () => {
  const values = new Values();
  values.add({ type: "values", runs: [{ first: "10", count: 10, increment: 3 }], max_age_ms: 100 }, 1);
  assert.deepEqual(values.offer(1, 0, assert.fail), { first: 10n, count: 4, increment: 3n, until: 101 });
  values.issued(4);
  assert.deepEqual(values.usage(51), { drawn: 4, elapsed_ms: 50, last_id: "37" });
  let asked = 0;
  const ask = () => asked++;
  assert.deepEqual(values.offer(100, 0, ask), { first: 22n, count: 6, increment: 3n, until: 101 });
  assert.equal(values.offer(101, 0, ask), Infinity);
  assert.equal(asked, 2);
});
