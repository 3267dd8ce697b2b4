// Times a Snowflake call of the Node client beside @sapphire/snowflake, in interleaved rounds.
import { performance } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";

import { TwitterSnowflake } from "@sapphire/snowflake";

import { connect } from "../../../clients/node/dist/index.js";

const handle = connect(process.env.NIVIS_SERVERS).snowflake("snowflake");
await handle.ready();

// Each fills an array with one call for each ID, in a loop of its own, so that the compiler treats them alike.
const contenders = {
  "sapphire generate()": (ids) => {
    for (let i = 0; i < ids.length; i++) ids[i] = TwitterSnowflake.generate();
  },
  "nivis nextIdSync()": (ids) => {
    for (let i = 0; i < ids.length; i++) ids[i] = handle.nextIdSync();
  },
  "nivis await nextId()": async (ids) => {
    for (let i = 0; i < ids.length; i++) ids[i] = await handle.nextId();
  },
};

async function timed(fill, ids) {
  const began = performance.now();
  await fill(ids);
  return ((performance.now() - began) * 1e6) / ids.length;
}

/** It stays far below the layout's 4,096 IDs a millisecond. */
async function burst(fill, ids) {
  await delay(2);
  return timed(fill, ids);
}

/**
 * It first uses up the second by which nivis may run ahead of the clock. nivis is then held to the
 * layout's ceiling, of 244 ns for each ID. The peer does not wait there, but repeats IDs.
 */
async function sustained(fill, ids) {
  const leadMs = () => TwitterSnowflake.timestampFrom(handle.nextIdSync()) - Date.now();
  for (const began = performance.now(); leadMs() < 980 && performance.now() - began < 2000; await delay(0)) {
    contenders["nivis nextIdSync()"](ids);
  }
  return timed(fill, ids);
}

async function compare(title, rounds, size, measure) {
  const ids = new BigInt64Array(size);
  const rows = Object.entries(contenders).map(([name, fill]) => ({ name, fill, times: [], repeats: 0 }));
  for (let round = 0; round < rounds; round++) {
    for (const row of rows) {
      row.times.push(await measure(row.fill, ids));
      row.repeats += ids.sort().filter((id, i) => id === ids[i - 1]).length;
    }
  }
  const median = ({ times }) => times.sort((a, b) => a - b)[times.length >> 1];
  const print = (name, ...cells) => console.log(name.padEnd(28) + cells.map((cell) => cell.padStart(10)).join(""));
  print(`Node, ${title}`, "ns", "ratio", "repeats");
  for (const row of rows) {
    print(`  ${row.name}`, median(row).toFixed(1), (median(row) / median(rows[0])).toFixed(2), String(row.repeats));
  }
}

await compare("bursts of 1,000", 501, 1000, burst);
await compare("one ID every 2 ms", 301, 1, burst);
await compare("sustained", 3, 500_000, sustained);
