import assert from "node:assert/strict";
import { test } from "node:test";

import { configure, ContractError, watch } from "shapewatch";

import { closedUrl, ITEM, server } from "./server.mjs";

const SHOW = { action: "proceed", ticket: "t" };
const edit = (text, json = true) => ({ action: "return", injected: true, text, json });

function under(answers, fn, options) {
  configure({ chaos: true });
  server.answers = answers;
  return watch("tool", fn, options)("A-104");
}

test("a hook that has not opted in never asks", async () => {
  assert.equal(await watch("tool", async () => ITEM)(), ITEM);
  assert.deepEqual([server.asked, (await server.calls()).length], [[], 1]);
});

test("without a fault the function's own result or error stands, and is learned", async () => {
  const error = new RangeError("secret");
  assert.equal(await under([SHOW, { action: "proceed" }], async () => ITEM), ITEM);
  const failing = under([SHOW, { action: "proceed" }], () => Promise.reject(error));
  await assert.rejects(failing, (thrown) => thrown === error);
  const calls = await server.calls();
  const about = { tool: "tool", request: calls[0].request };
  const [before, after] = [about, { ...about, ticket: "t" }];
  assert.deepEqual(server.asked, [
    before,
    { ...after, body: ITEM },
    before,
    { ...after, error: "failed" },
  ]);
  assert.deepEqual(
    calls.map((call) => call.injected),
    [undefined, undefined],
  );
});

test("an edited response keeps the types of the real one", async () => {
  class Stock {
    at = new Date(0);
    available = true;
    toJSON() {
      return { ...this };
    }
  }
  const edited = (real, ...answer) => under([SHOW, edit(...answer)], async () => real);
  const [stock] = await edited([new Stock()], JSON.stringify([{ at: new Date(0) }]));
  assert.ok(stock instanceof Stock && stock.at instanceof Date && !("available" in stock));
  assert.deepEqual(await edited(Buffer.from("[]"), "{}"), Buffer.from("{}"));
  assert.deepEqual(await (await edited(Response.json(ITEM), '{"a":1}')).json(), { a: 1 });
  assert.equal(await edited(ITEM, "<html>", false), "<html>");
  const reports = server.asked.filter((question) => question.ticket);
  assert.deepEqual(
    reports.map((report) => report.typed),
    [true, true, true, undefined],
  );
  assert.deepEqual(
    (await server.calls()).map((call) => call.injected),
    Array(4).fill(true),
  );
});

test("a refused or replayed call never runs, and require checks what the caller gets", async () => {
  const never = async () => assert.fail("it ran");
  const raise = (error) => [{ action: "raise", injected: true, delay_ms: 1, error }];
  await assert.rejects(under(raise({ kind: "connection" }), never), { code: "ECONNRESET" });
  const refusal = raise({ kind: "status", status: 429, retry_after: 1, message: "slow down" });
  await assert.rejects(under(refusal, never), { name: "ChaosError", status: 429, retryAfter: 1 });
  await assert.rejects(under([edit("{}")], never, { require: { sku: "string" } }), ContractError);
  assert.deepEqual(
    (await server.calls()).map((call) => call.injected),
    Array(3).fill(true),
  );
});

test("a function that returns promises without being async still gives one", async () => {
  assert.deepEqual(await under([edit("{}")], () => Promise.resolve(ITEM)).then((it) => it), {});
});

test("a plain function asks too, of an injector that may be elsewhere or away", async () => {
  server.answers = [SHOW, edit("2"), edit("3")];
  const script = `const one = shapewatch.watch("tool", () => 1); console.log(one(), one())`;
  const run = (url) =>
    server.run(script, {
      SHAPEWATCH_CHAOS: "1",
      SHAPEWATCH_DISABLED: "1",
      SHAPEWATCH_CHAOS_URL: url,
    });
  assert.equal((await run(server.url)).stdout, "2 3\n");
  const { stdout, stderr } = await run(await closedUrl());
  assert.equal(stdout, "1 1\n");
  assert.match(stderr, /none was injected/);
});

test("a response that `require` refuses is reported, since a framework may hide the error", async () => {
  server.answers = [SHOW, edit("{}"), {}];
  const script = `const tool = shapewatch.watch("tool", async () => ({ sku: "A" }), { require: { sku: "string" } });
    await tool().catch((error) => console.log(error.name));`;
  const { stdout } = await server.run(script, { SHAPEWATCH_CHAOS: "1" });
  assert.equal(stdout, "ContractError\n");
  assert.deepEqual(server.asked.at(-1), { tool: "tool", refused: true });
});
