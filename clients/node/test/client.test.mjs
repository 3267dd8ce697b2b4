import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { inspect, promisify } from "node:util";
import { Worker } from "node:worker_threads";

import { NivisError, connect } from "nivis";

import { serve, small } from "./support.mjs";

const token = "secret-token";
const patient = { timeoutMs: 60_000 };
const lasting = { ...small, coast_from: 1e7, horizon: 2e7 };
const real = { skip: !process.env.NIVIS_SERVERS && "run it under scripts/with-lender" };

function open(t, urls, options = patient) {
  const client = connect(urls, options);
  t.after(client.close);
  return client;
}

const failure = (code, words) => (error) => {
  assert.ok(error instanceof NivisError, error);
  assert.equal(error.code, code);
  assert.ok(error.message.includes(words) && !inspect(error).includes("secret"), error.message);
  return true;
};

test("bad arguments are refused at once", async (t) => {
  for (const url of ["", "ids:8080", "ftp://ids", "http://", "http://ids:65536", "http://a,http://b", null]) {
    assert.throws(() => connect([url]), failure("invalid_input", "no HTTP"));
  }
  assert.throws(() => connect("http://me:secret@ids"), failure("invalid_input", "a user"));
  for (const urls of [[], undefined]) assert.throws(() => connect(urls), failure("invalid_input", "at least one"));
  const url = await serve(t, () => assert.fail("no request is needed"));
  for (const [options, words] of [
    [token, "an object"],
    [{ token: `${token}\n` }, "line break"],
    [{ timeout: 5 }, "no option timeout"],
    [{ timeoutMs: NaN }, "NaN"],
    [{ caFile: "absent.pem" }, "absent.pem"],
    [{ caFile: import.meta.filename }, "no certificate"],
  ]) {
    assert.throws(() => connect(url, options), failure("invalid_input", words));
  }
  const client = open(t, url);
  for (const name of ["", undefined, "\ud800"]) {
    assert.throws(() => client.snowflake(name), failure("invalid_input", "name"));
  }
  for (const key of [-1, 1.5, 2 ** 53, 2n ** 64n, "1", undefined]) {
    await assert.rejects(client.gene("a").nextId(key), failure("invalid_input", "does not fit"));
  }
  await assert.rejects(client.snowflake("a".repeat(5000)).nextId(), failure("invalid_input", "5011 bytes"));
  await assert.rejects(client.order("a").nextId(2 ** 53), failure("invalid_input", "9007199254740992"));
});

test("what is not nivis is passed over, and never quoted", async (t) => {
  const elsewhere = await serve(t, () => assert.fail("redirected"));
  const answers = [
    ...[502, 403, 200].map((status) => () => [status, `<html>${token}`]),
    () => [200, null],
    () => [200, { ...small, base: 80, ids: [] }],
    () => [200, { type: "values", runs: [{ first: "1", count: 5 }] }],
    (_request, _body, response) => void response.writeHead(307, { location: elsewhere }).end(),
  ];
  const urls = await Promise.all(answers.map((answer) => serve(t, answer)));
  for (const url of urls) {
    const ids = open(t, url, { token, timeoutMs: 100 }).snowflake("a");
    await assert.rejects(ids.nextId(), failure("unavailable", "within 100 ms"));
  }
  urls.push(
    await serve(t, () => [200, { type: "values", runs: [{ first: "7", count: 9, increment: 1 }], ids: ["x"] }]),
  );
  assert.equal(await open(t, urls).segment("a").nextId(), 7n);
  assert.equal(await open(t, urls).serial("a").nextId(), "x");
});

test("every wait ends", async (t) => {
  const url = await serve(t, (_request, _body, response) => {
    const timer = setInterval(() => response.write(" "), 10).unref();
    response.on("close", () => clearInterval(timer));
  });
  for (const kind of ["snowflake", "order"]) {
    await assert.rejects(open(t, url, { timeoutMs: 100 })[kind]("a").nextId(), failure("unavailable", "no answer"));
    const client = open(t, url, { timeoutMs: 3_600_000 });
    setTimeout(client.close, 20);
    await assert.rejects(client[kind]("a").nextId(), failure("closed", "closed"));
  }
});

test("a prefix, odd names, and no secret in a dump", async (t) => {
  const url = await serve(t, (request) => [
    200,
    { ...lasting, ids: [`${request.headers.authorization} ${request.url}`] },
  ]);
  const client = open(t, `${url}/ids/`, { ...patient, token });
  assert.equal(await client.serial("a/é?").nextId("b&c"), `Bearer ${token} /ids/v1/ids/a%2F%C3%A9%3F?key=b%26c`);
  await client.snowflake("a").ready();
  assert.doesNotMatch(inspect([client, client.snowflake("a")], { depth: 9, showHidden: true }), /secret/);
});

test("nextIdSync gives what is held, and says what to do otherwise", async (t) => {
  const client = open(
    t,
    await serve(t, (request) => [200, request.url.endsWith("strict") ? { type: "fetch" } : lasting]),
  );
  const ids = client.snowflake("a");
  assert.throws(() => ids.nextIdSync(), failure("unavailable", "await ready()"));
  await ids.ready();
  // More than max_lead allows at once.
  assert.equal(new Set(Array.from({ length: 50 }, () => ids.nextIdSync())).size, 50);
  await client.segment("strict").ready();
  assert.throws(() => client.segment("strict").nextIdSync(), failure("invalid_input", "use nextId()"));
  await client.close();
  assert.throws(() => ids.nextIdSync(), failure("closed", "closed"));
});

test("a stale window is replaced above its last ID", async (t) => {
  const claims = [];
  const url = await serve(t, (_request, body) => {
    if (body.handle === small.handle && body.last_id) return [409, { code: "stale_grant", detail: "over" }];
    if (body.kind) claims.push(body);
    return [200, claims.length === 1 ? lasting : { ...lasting, handle: "second", base: String(0x60) }];
  });
  const ids = open(t, url).snowflake("a");
  let last;
  for (let id; ((id = await ids.nextId()) & 0xf0n) === 0x50n; await delay(1)) last = id;
  assert.equal(claims[1].last_id, String(last));
  assert.notEqual(claims[1].nonce, claims[0].nonce);
});

test("a process lives for its callers alone, and releases as it ends", async (t) => {
  const released = [];
  let failures = 3;
  const url = await serve(t, (request, body) => {
    if (request.url.endsWith("/release")) released.push(body.last_id);
    if (failures-- > 0) return [503, { code: "unavailable", detail: "not yet" }];
    return request.url.endsWith("/renew") ? undefined : [200, lasting];
  });
  const program = `
    const ids = require("nivis").connect("${url}", { timeoutMs: 3_600_000 }).snowflake("a");
    const print = () => ids.nextId().then((id) => console.log(String(id)));
    print().then(() => setTimeout(print, 100));`;
  const { stdout } = await promisify(execFile)("node", ["-e", program], { cwd: import.meta.dirname, timeout: 60_000 });
  assert.deepEqual(released, [stdout.split("\n")[1]]);
});

test("tasks and worker threads get distinct IDs from a real server", real, async (t) => {
  const client = open(t, process.env.NIVIS_SERVERS);
  await assert.rejects(client.snowflake("absent").nextId(), failure("not_found", "absent"));
  assert.equal((await client.gene("gene").nextId(2n ** 64n - 3n)) % 128n, 125n);

  const take = (client, kind) => Promise.all(Array.from({ length: 5000 }, () => client[kind](kind).nextId()));
  for (const kind of ["snowflake", "segment"]) {
    const program = `
      const client = require(${JSON.stringify(`${import.meta.dirname}/../dist`)}).connect(process.env.NIVIS_SERVERS, { timeoutMs: 60_000 });
      (${take})(client, "${kind}").then((ids) => require("node:worker_threads").parentPort.postMessage(ids));`;
    const inWorker = async () => {
      const worker = new Worker(program, { eval: true });
      const [[ids]] = await Promise.all([once(worker, "message"), once(worker, "exit")]);
      return ids;
    };
    assert.equal(new Set((await Promise.all([take(client, kind), inWorker(), inWorker()])).flat()).size, 15_000);
  }
});

test("a refusal is not asked for again with each value", async (t) => {
  let requests = 0;
  const url = await serve(t, () =>
    ++requests === 1
      ? [200, { type: "values", runs: [{ first: "1", count: 400, increment: 1 }] }]
      : [409, { code: "exhausted", detail: "used up" }],
  );
  const [ids, began] = [open(t, url).segment("a"), performance.now()];
  for (let id = 1n; id <= 400n; id++) {
    assert.equal(await ids.nextId(), id);
    await delay(1);
  }
  assert.ok(requests <= 10 + (performance.now() - began) / 250, `${requests} requests`);
  await assert.rejects(ids.nextId(), failure("exhausted", "used up"));
});
