import assert from "node:assert/strict";
import { test } from "node:test";

import { watch, watchFetch } from "shapewatch";

import { closedUrl, ITEM, server } from "./server.mjs";

test("raw responses are recorded once under their route", async () => {
  const watched = watchFetch(watchFetch());
  assert.deepEqual(await (await watched(`${server.url}/items/42?key=secret`)).json(), ITEM);
  const moved = await watched(new Request(`${server.url}/moved`));
  assert.deepEqual([moved.redirected, await moved.json()], [true, ITEM]);
  assert.equal(await (await watched(new URL(`${server.url}/broken`))).text(), '{"cut": \n');
  assert.equal(await (await watched(`${server.url}/down`)).text(), "down");
  assert.deepEqual(
    (await server.calls()).map((it) => [it.tool, it.route, it.status, it.text]),
    [
      [`GET ${server.host}/items/42`, true, 200, JSON.stringify(ITEM)],
      [`GET ${server.host}/moved`, true, 200, JSON.stringify(ITEM)],
      [`GET ${server.host}/broken`, true, 200, '{"cut": \n'],
      [`GET ${server.host}/down`, true, 503, ""],
    ],
  );
  assert.doesNotMatch(server.sent(), /secret/);
});

test("a failed connection is thrown and recorded", async () => {
  await assert.rejects(watchFetch()(await closedUrl()), TypeError);
  assert.deepEqual(
    (await server.calls()).map((call) => call.error),
    ["TypeError"],
  );
});

test("query names, body fields and operations make the kind", async () => {
  const watched = watchFetch(fetch, { tool: "search" });
  for (const [query, body] of [
    ["a=1", { q: 1 }],
    ["a=2", { q: 2 }],
    ["b=1", { q: 1 }],
    ["a=1", { r: 1 }],
    ["a=1", { operationName: "One" }],
    ["a=1", { operationName: "Two" }],
  ]) {
    await watched(`${server.url}/search?${query}`, { method: "POST", body: JSON.stringify(body) });
  }
  const calls = await server.calls();
  const distinct = (name) => new Set(calls.map((call) => call[name])).size;
  assert.deepEqual([calls[0].tool, calls[0].route], ["search", undefined]);
  assert.deepEqual([distinct("request"), distinct("request_kind")], [6, 5]);
});

test("hosts, and a naming function", async () => {
  const url = `${server.url}/down`;
  await watchFetch(fetch, { hosts: ["*.example.com"] })(url);
  await watchFetch(fetch, { hosts: ["127.*"], tool: ({ method }) => method })(url);
  assert.equal((await watchFetch(fetch, { tool: () => assert.fail() })(url)).status, 503);
  assert.deepEqual(
    (await server.calls()).map((call) => call.tool),
    ["GET"],
  );
});

test("what is no answer of the tool is not recorded", async () => {
  assert.equal((await watchFetch()(`${server.url}/cached`)).status, 304);
  assert.equal((await watchFetch()(`${server.url}/search`, { method: "HEAD" })).status, 200);
  assert.deepEqual(await server.calls(), []);
});

test("an endless stream is left to its caller, who can cancel it", async () => {
  const reader = (await watchFetch()(`${server.url}/events`)).body.getReader();
  assert.equal(Buffer.from((await reader.read()).value).toString(), "data: 1\n\n");
  await reader.cancel();
  assert.deepEqual(await server.calls(), []);
});

test("a caller who breaks out of a text stream goes on, and the connection ends", async () => {
  for (const watched of [watchFetch(), watch("tool", (...args) => fetch(...args))]) {
    for (const accept of ["text/plain", "application/json"]) {
      const response = await watched(`${server.url}/endless`, { headers: { accept } });
      for await (const chunk of response.body) if (chunk.length) break;
      await server.hungUp;
    }
  }
  assert.deepEqual(await server.calls(), []);
});

test("the global fetch can be replaced", async () => {
  await server.run(`
    globalThis.fetch = shapewatch.watchFetch(fetch);
    await (await fetch("${server.url}/items/42")).json();
  `);
  assert.deepEqual(
    (await server.calls()).map((call) => JSON.parse(call.text)),
    [ITEM],
  );
});

test("headers that announce an end are carried", async () => {
  await (await watchFetch()(`${server.url}/old`)).json();
  const [call] = await server.calls();
  assert.deepEqual([call.sunset_header, call.deprecation_header], ["soon", "@1"]);
});
