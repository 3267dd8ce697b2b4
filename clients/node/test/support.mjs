import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** Four IDs in each tick of 10 ms, from tick 100 to tick 111. */
export const small = {
  ...{ type: "window", handle: "secret-handle", now: 1500, start: 1500, coast_from: 1600, horizon: 1620 },
  ...{ renew_ms: 20, max_lead_ms: 30, max_lag_ms: 1000, random_start: false },
  ...{ epoch: 500, tick_ms: 10, time_shift: 8, sequence_shift: 1, sequences: 4, base: String(0x50) },
};

/** A stand-in for a server, for the length of a test. `answer` gives a status and a body, or writes them itself. */
export async function serve(t, answer) {
  const server = createServer(async (request, response) => {
    const [status, body] = answer(request, JSON.parse((await text(request).catch(() => "")) || "null"), response) ?? [];
    if (status) response.writeHead(status).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
