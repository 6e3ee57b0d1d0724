import assert from "node:assert/strict";
import { test } from "node:test";

import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { ContractError, dropped, record, watch } from "shapewatch";

import { server } from "./server.mjs";

test("the result is recorded before the caller changes it", async () => {
  const original = { sku: "A-104", tags: [] };
  const shop = {
    original,
    lookup: watch("lookup", function lookup(sku, depth) {
      return depth ? Promise.resolve(this.original) : this.original;
    }),
  };
  assert.equal(shop.lookup("A-104"), original);
  assert.equal(await shop.lookup("A-104", 1), original);
  original.tags.push("late");
  const calls = await server.calls();
  assert.deepEqual(
    calls.map((call) => call.body.tags),
    [[], []],
  );
  assert.deepEqual(Object.keys(calls[0]), [
    "tool",
    "at",
    "latency_ms",
    "request",
    "request_kind",
    "body",
  ]);
  assert.deepEqual([shop.lookup.name, shop.lookup.length], ["lookup", 2]);
});

test("errors pass through, and only their class is sent", async () => {
  const error = new RangeError("secret");
  const fail = () => {
    throw error;
  };
  assert.throws(watch("tool", fail), (thrown) => thrown === error);
  await assert.rejects(
    watch("tool", async () => fail()),
    (thrown) => thrown === error,
  );
  assert.deepEqual(
    (await server.calls()).map((call) => call.error),
    ["RangeError", "RangeError"],
  );
});

test("a library's own promise is kept, and a lazy query runs once", async () => {
  const promise = class extends Promise {}.resolve(1);
  assert.equal(watch("tool", () => promise)(), promise);
  let runs = 0;
  assert.equal(await watch("tool", () => ({ then: (resolve) => resolve(++runs + 1) }))(), 2);
  assert.deepEqual(
    (await server.calls()).map((call) => call.body),
    [1, 2],
  );
  assert.equal(runs, 1);
});

test("each kind of result makes one valid line", async () => {
  const cases = [
    [{ nan: NaN, line: "a\nb", big: 1n }, "body", { nan: null, line: "a\nb", big: 1 }],
    [["😀".slice(0, 1), "\\ud83d"], "body", ["\ufffd", "\\ud83d"]],
    [new Map([["a", 1]]), "body", { a: 1 }],
    [undefined, "body", null],
    [{ data: [1], status: 200, statusText: "OK", headers: {}, config: {} }, "body", [1]],
    ['{\n  "a": NaN', "text", '{\n  "a": NaN'],
    [Buffer.from('\ufeff{"a":\r\n1}'), "text", '{"a":\r\n1}'],
    [Buffer.from([0x89, 0x50]), "text", "binary"],
  ];
  for (const [result] of cases) assert.equal(watch("tool", () => result)(), result);
  const calls = await server.calls();
  assert.deepEqual(
    cases.map(([, field], n) => calls[n][field]),
    cases.map(([, , sent]) => sent),
  );
});

test("what cannot be recorded is counted and left alone", async () => {
  const cycle = [];
  cycle.push(cycle);
  const rows = [1, 2].values();
  const before = dropped();
  for (const result of [cycle, rows, "x".repeat(9 << 20)]) {
    assert.ok(watch("tool", () => result)() === result);
  }
  assert.deepEqual([dropped() - before, [...rows], await server.calls()], [3, [1, 2], []]);
});

test("only what is plainly data is recorded, at any depth", async () => {
  class Client {
    apiKey = "sk-secret";
  }
  class Order {
    client = new Client();
    toJSON() {
      return { at: new Date(0), tags: new Set(["a"]) };
    }
  }
  const before = dropped();
  for (const result of [new Client(), { rows: [{ client: new Client() }] }, [new Order()]]) {
    assert.equal(watch("tool", () => result)(), result);
  }
  const bodies = (await server.calls()).map((call) => call.body);
  assert.deepEqual(bodies, [[{ at: "1970-01-01T00:00:00.000Z", tags: ["a"] }]]);
  assert.equal(dropped() - before, 2);
});

test("requests are told apart by arguments, and kinds by their names", async () => {
  const search = watch("search", () => ({}));
  search({ query: "secret", page: 1 }, { callId: 1 });
  search({ page: 1, fields: null, query: "secret" }, { callId: 2 });
  search({ query: "other", page: 1 });
  search({ query: "secret", page: 1, fields: ["sku"] });
  search("a", "b");
  search("b", "a");
  const calls = await server.calls();
  const firstLike = (name) => calls.map((call) => calls.findIndex((it) => it[name] === call[name]));
  assert.deepEqual(firstLike("request"), [0, 0, 2, 3, 4, 5]);
  assert.deepEqual(firstLike("request_kind"), [0, 0, 0, 3, 4, 4]);
  assert.doesNotMatch(server.sent(), /secret/);
});

test("record takes labels and the current trace", async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  const traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
  const span = { traceId, spanId: "00f067aa0ba902b7", traceFlags: 1 };
  context.with(trace.setSpanContext(context.active(), span), () =>
    record("tool", "{}", { status: 200, latencyMs: 3.25, env: "staging" }),
  );
  record("tool", null, { error: "secret" });
  const [traced, failed] = await server.calls();
  const labels = { latency_ms: 3.25, status: 200, env: "staging", trace_id: traceId };
  assert.deepEqual(traced, { tool: "tool", at: traced.at, ...labels, text: "{}" });
  assert.deepEqual(failed, { tool: "tool", at: failed.at, error: "failed" });
});

test("require records and then throws", async () => {
  const stock = { available: "boolean", quantity: "integer" };
  const cases = [
    [stock, { quantity: 1 }, "$.available is missing, expected boolean"],
    [stock, '{"available":"no","quantity":1}', "$.available is string, expected boolean"],
    [
      stock,
      Response.json({ available: true, quantity: 1.5 }),
      "$.quantity is number, expected integer",
    ],
    [stock, new Response("", { status: 503 }), "$ is an HTTP 503 response, expected object"],
    [stock, "<html>", "$ is not JSON, expected object"],
    [
      { a: [{ b: "string | null" }] },
      { a: [{ b: null }, {}] },
      "$.a[1].b is missing, expected string or null",
    ],
  ];
  for (const [require, result, message] of cases) {
    const named = (error) =>
      error instanceof ContractError && error.message === `stock: ${message}`;
    await assert.rejects(
      watch("stock", async () => result, { require }),
      named,
    );
  }
  assert.throws(
    watch("stock", () => null, { require: stock }),
    ContractError,
  );
  const good = { available: false, quantity: 0, extra: 1 };
  assert.equal(watch("stock", () => good, { require: stock })(), good);
  const response = await watch("stock", async () => Response.json(good), { require: stock })();
  assert.deepEqual(await response.json(), good);
  assert.deepEqual(
    (await server.calls()).map((call) => "error" in call),
    Array(9).fill(false),
  );
  assert.throws(
    () => watch("stock", () => good, { require: { a: "bool" } }),
    /cannot check "bool"/,
  );
});
