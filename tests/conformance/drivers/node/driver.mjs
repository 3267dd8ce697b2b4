// Lets the conformance suite drive the Node client, by lines on stdin.
import { createInterface } from "node:readline";

import { NivisError, connect } from "../../../../clients/node/dist/index.js";

const { NIVIS_TOKEN: token, NIVIS_CA_FILE: caFile, NIVIS_TIMEOUT_MS: timeout } = process.env;
const client = connect(process.argv[2], { token, caFile, timeoutMs: timeout ? Number(timeout) : undefined });

async function take(kind, name, count, key) {
  try {
    const [handle, ids] = [client[kind](name), []];
    const argument = kind === "gene" && /^-?\d+$/.test(key) ? BigInt(key) : key;
    while (ids.length < count) ids.push(await handle.nextId(argument));
    return `ok ${ids.join(" ")}`;
  } catch (error) {
    if (!(error instanceof NivisError)) throw error;
    return `error ${error.code} ${error.message.replaceAll("\n", " ")}`;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, kind, name, count, tasks, key] = line.split(" ");
  if (verb === "close") {
    await client.close();
    console.log("ok");
  } else {
    const answers = Array.from({ length: Number(tasks) }, () => take(kind, name, Number(count), key));
    console.log((await Promise.all(answers)).join("\n"));
  }
}
