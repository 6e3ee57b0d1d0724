import assert from "node:assert/strict";
import { test } from "node:test";

import { configure, dropped, flush, record } from "shapewatch";

import { closedUrl, server } from "./server.mjs";

test("a retry repeats the key and the content", async () => {
  server.statuses.push(503, 429);
  record("tool", 1);
  assert.equal((await server.calls()).length, 1);
  const attempts = server.attempts.map(({ headers, body }) => headers["idempotency-key"] + body);
  assert.deepEqual([attempts.length, new Set(attempts).size], [3, 1]);
});

test("a burst arrives in order, in small batches", async () => {
  const numbers = [...Array(4000).keys()];
  for (const n of numbers) record("tool", [n, "x".repeat(1000)]);
  assert.deepEqual(
    (await server.calls()).map((call) => call.body[0]),
    numbers,
  );
  assert.ok(server.attempts.every(({ body }) => body.length <= 1 << 20));
});

test("a stalled daemon fills a bounded queue, and later hears of the drops", async () => {
  const resume = server.stall();
  configure({ maxQueueBytes: 20_000 });
  for (let n = 0; n < 100; n++) record("tool", "x".repeat(1000));
  assert.equal(dropped(), 91);
  assert.equal(await flush(50), false);
  resume();
  assert.equal((await server.calls()).length, 9);
  assert.deepEqual(
    server.attempts.map(({ headers }) => headers["shapewatch-dropped"]),
    ["91"],
  );
});

test("a refusal is not retried, and is logged once", async () => {
  server.statuses.push(401, 401);
  const script = `for (const n of [1, 2, 3]) {
    shapewatch.record("tool", n);
    console.log(await shapewatch.flush(30_000));
  }`;
  const { stdout, stderr } = await server.run(script, { SHAPEWATCH_TOKEN: "s3cret" });
  assert.equal(stdout, "false\nfalse\ntrue\n");
  assert.match(stderr, /^.*HTTP 401.*\n$/);
  const { headers } = server.attempts[2];
  assert.deepEqual([headers.authorization, headers["shapewatch-dropped"]], ["Bearer s3cret", "2"]);
});

test("a dead or stalled daemon costs one warning, and does not hold the exit", async () => {
  server.stall();
  for (const url of [await closedUrl(), server.url]) {
    const script = `shapewatch.record("tool", 1); await shapewatch.flush(300);`;
    const { status, stderr } = await server.run(script, { SHAPEWATCH_URL: url });
    assert.equal(status, 0);
    assert.match(stderr, /^.*dropped 1 call.*\n$/);
  }
});

test("every way to exit flushes, with labels from the environment", async () => {
  const endings = { "": 0, "process.exit(3)": 3, "throw new Error()": 1 };
  for (const [ending, status] of Object.entries(endings)) {
    const variables = { SHAPEWATCH_ENV: "staging", SHAPEWATCH_AGENT: "shop" };
    assert.equal(
      (await server.run(`shapewatch.record("tool", 1); ${ending}`, variables)).status,
      status,
    );
  }
  const labels = (await server.calls()).map((call) => `${call.env} ${call.agent}`);
  assert.deepEqual(labels, Array(3).fill("staging shop"));
});

test("require holds with recording off", async () => {
  const script = `shapewatch.watch("off", () => ({}), { require: { a: "number" } })()`;
  const { stderr } = await server.run(script, { SHAPEWATCH_DISABLED: "1" });
  assert.match(stderr, /ContractError: off: \$\.a is missing/);
  assert.deepEqual(await server.calls(), []);
});
