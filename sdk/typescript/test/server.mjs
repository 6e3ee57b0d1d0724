// A server on loopback that plays the daemon, and the tool behind it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { afterEach, beforeEach } from "node:test";
import { gzipSync } from "node:zlib";

import { configure, flush } from "shapewatch";

export const ITEM = { sku: "A-104", available: true, quantity: 7 };
const JSON_TYPE = { "content-type": "application/json; charset=utf-8" };
const PAGES = {
  "/items/42": [200, { ...JSON_TYPE, "content-encoding": "gzip" }, gzipSync(JSON.stringify(ITEM))],
  "/moved": [302, { location: "/items/42" }, ""],
  "/broken": [200, JSON_TYPE, '{"cut": \n'],
  "/old": [200, { ...JSON_TYPE, sunset: "soon", deprecation: "@1" }, "{}"],
  "/cached": [304, {}, ""],
  "/down": [503, {}, "down"],
  "/search": [200, JSON_TYPE, "{}"],
};

async function answer(request, response) {
  const body = await text(request);
  const path = request.url.split("?")[0];
  if (path === "/events") {
    return response.writeHead(200, { "content-type": "text/event-stream" }).write("data: 1\n\n");
  }
  if (path === "/endless") {
    server.hungUp = once(response, "close");
    return response.writeHead(200, { "content-type": request.headers.accept }).write("1\n");
  }
  if (path === "/v1/chaos/calls") {
    server.asked.push(JSON.parse(body));
    return response.end(JSON.stringify(server.answers.shift()));
  }
  if (path !== "/v1/calls") {
    const [status, headers, page] = PAGES[path];
    return response.writeHead(status, headers).end(page);
  }
  server.attempts.push({ headers: request.headers, body });
  await server.stalled;
  const status = server.statuses.shift() ?? 200;
  if (status === 200) server.stored.set(request.headers["idempotency-key"], body);
  response.writeHead(status).end("{}");
}

let listener;

export const server = {
  /** Every call stored, once those of this process have arrived. Each line must be JSON. */
  async calls() {
    assert.ok(await flush(30_000));
    return this.sent()
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  },
  sent() {
    return [...this.stored.values()].join("");
  },
  /** Holds every answer back until the returned function is called. */
  stall() {
    let resume;
    this.stalled = new Promise((resolve) => (resume = resolve));
    return resume;
  },
  run(script, variables = {}) {
    const env = { ...process.env, SHAPEWATCH_URL: this.url, ...variables };
    const source = `import * as shapewatch from "shapewatch";\n${script}`;
    const options = { env, cwd: import.meta.dirname, timeout: 60_000 };
    return new Promise((resolve) =>
      execFile(
        process.execPath,
        ["--input-type=module", "-e", source],
        options,
        (error, stdout, stderr) => resolve({ status: error ? error.code : 0, stdout, stderr }),
      ),
    );
  },
};

/** The address of a port on loopback that nothing listens on. */
export async function closedUrl() {
  const closed = http.createServer().listen(0, "127.0.0.1");
  await once(closed, "listening");
  const { port } = closed.address();
  await once(closed.close(), "close");
  return `http://127.0.0.1:${port}`;
}

beforeEach(async () => {
  listener = http.createServer(answer).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const host = `127.0.0.1:${listener.address().port}`;
  const url = `http://${host}`;
  Object.assign(server, {
    host,
    url,
    attempts: [],
    statuses: [],
    stored: new Map(),
    stalled: null,
  });
  Object.assign(server, { asked: [], answers: [] });
  configure({ url, maxQueueBytes: 16 << 20, chaos: false });
});

afterEach(async () => {
  await flush(30_000);
  listener.close().closeAllConnections();
});
