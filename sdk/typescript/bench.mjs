// What `watch` costs its caller, beside JSON.stringify of the same result. Run: npm run bench
// Times are CPU time, without that of delivery.

import { fork } from "node:child_process";
import { once } from "node:events";
import http from "node:http";

import { configure, dropped, flush, watch } from "./dist/index.js";

const ROUNDS = 41;

const item = (n) => ({
  sku: `A-${100 + n}`,
  available: true,
  quantity: n,
  warehouse: "DEN-2",
  updated_at: "2026-07-20T03:12:07Z",
});
const page = (length) => ({ items: Array.from({ length }, (_, n) => item(n)), next: null });
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

function microseconds(calls, work) {
  const started = process.cpuUsage();
  for (let n = 0; n < calls; n++) work("A-104");
  const { user, system } = process.cpuUsage(started);
  return (user + system) / calls;
}

async function measure(result) {
  const bytes = JSON.stringify(result).length;
  const calls = Math.ceil(400_000 / (bytes + 100));
  const watched = watch("bench", () => result);
  const [stringify, hook] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    stringify.push(microseconds(calls, () => JSON.stringify(result)));
    hook.push(microseconds(calls, watched));
    await flush(60_000);
  }
  const [base, cost] = [median(stringify), median(hook)];
  const round = (value) => Number(value.toFixed(2));
  return { bytes, "stringify µs": round(base), "watch µs": round(cost), ratio: round(cost / base) };
}

if (process.send) {
  // A sink in a process of its own, so that its work is not charged to the caller.
  const sink = http.createServer((request, response) =>
    request.resume().on("end", () => response.end()),
  );
  sink.listen(0, "127.0.0.1", () => process.send(sink.address().port));
  process.on("disconnect", () => process.exit());
} else {
  const sink = fork(import.meta.filename);
  const [port] = await once(sink, "message");
  configure({ url: `http://127.0.0.1:${port}` });
  console.table([await measure(item(4)), await measure(page(30)), await measure(page(640))]);
  sink.disconnect();
  if (dropped() > 0) throw new Error("calls were dropped, so the figures are too low");
}
