/** Queues finished lines and delivers them in batches, without ever holding the process open. */

import { randomUUID } from "node:crypto";

import { type Post, post, postBlocking } from "./daemon.js";
import { settings } from "./settings.js";

const BATCH_BYTES = 1 << 20;
const LINGER_MS = 250;
const REQUEST_TIMEOUT_MS = 10_000;
const EXIT_TIMEOUT_MS = 2000;
const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 10_000;
// The daemon forgets an Idempotency-Key after an hour, and would count a later retry twice.
const RETRY_FOR_MS = 30 * 60_000;
const FLUSH_ATTEMPTS = 4;
const QUIET_FOR_MS = 3_600_000;

interface Batch {
  lines: string;
  bytes: number;
  calls: number;
  /** Once it has been tried, a batch never changes: its key stands for exactly this content. */
  sealed?: { request: Post; reportsDropped: number; expires: number };
}

const batches: Batch[] = [];
const count = { bytes: 0, queued: 0, settled: 0, failures: 0, dropped: 0, unreported: 0 };
/** Responses that are still being read, and will then be recorded. */
const reading = new Set<Promise<void>>();
/** Flushes in progress, each told whenever an attempt ends. */
const flushes = new Set<() => void>();
let timer: NodeJS.Timeout | undefined;
let delivering = false;
let backoffMs = 0;
let warnedAt = -QUIET_FOR_MS;

process.on("exit", flushAtExit);

export function add(line: string): void {
  // A string takes up to two bytes for each of its units.
  const bytes = 2 * line.length;
  const limit = settings().maxQueueBytes;
  if (count.bytes + bytes > limit) return drop(`the queue of ${limit} bytes is full`);
  let batch = batches[batches.length - 1];
  if (!batch || batch.sealed || batch.bytes + bytes > BATCH_BYTES) {
    batches.push((batch = { lines: "", bytes: 0, calls: 0 }));
    if (!backoffMs) schedule(batches.length > 1 ? 0 : LINGER_MS);
  }
  batch.lines += line;
  batch.bytes += bytes;
  batch.calls++;
  count.bytes += bytes;
  count.queued++;
}

/** Makes `flush` wait for a call that is about to be added. `work` must not reject. */
export function expect(work: Promise<void>): void {
  reading.add(work);
  void work.then(() => reading.delete(work));
}

export function drop(reason: string, calls = 1): void {
  count.dropped += calls;
  count.unreported += calls;
  warn(`dropped ${calls} call(s): ${reason}`);
}

/** How many calls this process has lost. */
export function dropped(): number {
  return count.dropped;
}

/**
 * Waits until the daemon has stored every call recorded so far, and says whether it has.
 * Gives up after `timeoutMs` or four failed attempts. The calls then stay queued.
 */
export function flush(timeoutMs = 5000): Promise<boolean> {
  return new Promise((resolve) => {
    const droppedBefore = count.dropped;
    const giveUp = count.failures + FLUSH_ATTEMPTS;
    let goal = Infinity;
    const finish = () => {
      clearTimeout(deadline);
      flushes.delete(check);
      resolve(count.settled >= goal && count.dropped === droppedBefore);
    };
    const check = () => (count.settled >= goal || count.failures >= giveUp) && finish();
    const deadline = setTimeout(finish, timeoutMs);
    flushes.add(check);
    void Promise.all(reading).then(() => {
      goal = count.queued;
      backoffMs = 0;
      schedule(0);
      check();
    });
  });
}

function schedule(delayMs: number): void {
  if (delivering || batches.length === 0) return;
  clearTimeout(timer);
  timer = setTimeout(deliverFirst, delayMs).unref();
}

async function deliverFirst(): Promise<void> {
  delivering = true;
  const retry = await deliver(batches[0] as Batch);
  delivering = false;
  if (retry) {
    if (backoffMs >= 1000) warn(`cannot reach the daemon, still trying: ${retry}`);
    count.failures++;
  }
  backoffMs = retry ? Math.min(Math.max(2 * backoffMs, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS) : 0;
  schedule(backoffMs || (flushes.size > 0 || batches.length > 1 ? 0 : LINGER_MS));
  for (const check of flushes) check();
}

/** Settles the batch, or returns why it must be tried again. */
async function deliver(batch: Batch): Promise<string | undefined> {
  const { request, expires } = seal(batch);
  if (Date.now() > expires) return settle(batch, "the daemon did not take them in half an hour");
  try {
    const { status, body } = await post(request, REQUEST_TIMEOUT_MS, true);
    if (status === 408 || status === 429 || status >= 500) return `HTTP ${status}`;
    const complaint = complaintIn(body);
    if (status >= 300)
      return settle(batch, `the daemon answered HTTP ${status} ${complaint}`.trim());
    if (complaint) warn(`the daemon rejected a call: ${complaint}`);
    return settle(batch);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code ?? "no answer";
  }
}

function seal(batch: Batch) {
  if (!batch.sealed) {
    const reportsDropped = count.unreported;
    count.unreported = 0;
    const headers = {
      "content-type": "application/x-ndjson",
      "idempotency-key": randomUUID(),
      ...(reportsDropped > 0 && { "shapewatch-dropped": String(reportsDropped) }),
    };
    const request = { path: "/v1/calls", headers, body: batch.lines };
    batch.sealed = { request, reportsDropped, expires: Date.now() + RETRY_FOR_MS };
  }
  return batch.sealed;
}

function settle(batch: Batch, failure?: string): undefined {
  if (failure) {
    drop(failure, batch.calls);
    count.unreported += seal(batch).reportsDropped;
  }
  batches.shift();
  count.bytes -= batch.bytes;
  count.settled += batch.calls;
}

function flushAtExit(): void {
  if (batches.length === 0) return;
  try {
    const live = batches.filter((batch) => seal(batch).expires > Date.now());
    const requests = live.map((batch) => seal(batch).request);
    const answers = postBlocking(requests, EXIT_TIMEOUT_MS);
    const stored = live.filter((_, at) => answers[at]?.status === 200);
    for (const batch of stored) count.settled += batch.calls;
  } catch {
    // Reported below. An exit handler that threw would change the process's exit status.
  }
  const lost = count.queued - count.settled;
  if (lost > 0) drop("the daemon did not take them before exit", lost);
}

function complaintIn(answer: string): string {
  try {
    const report = JSON.parse(answer);
    return String(report.error ?? report.rejected[0].error);
  } catch {
    return "";
  }
}

export function warn(trouble: string): void {
  const now = performance.now();
  if (now - warnedAt < QUIET_FOR_MS) return;
  warnedAt = now;
  console.warn(`shapewatch: ${trouble} (no more warnings for an hour)`);
}
