/**
 * Requests to the daemon. `node:http` follows no redirect, so responses and the token go nowhere
 * else, and the fetch hook never sees these requests.
 */

import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";

import { settings } from "./settings.js";

export interface Post {
  /** The daemon's, unless given. */
  url?: string | undefined;
  path: string;
  body: string;
  headers: Record<string, string>;
}

export interface Answer {
  status: number;
  body: string;
}

/** A request in the `background` does not keep the process alive. */
export function post(request: Post, timeoutMs: number, background: boolean): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const { url, headers, body } = addressed(request);
    const options = { method: "POST", headers, signal: AbortSignal.timeout(timeoutMs) };
    (url.startsWith("https:") ? https : http)
      .request(url, { ...options, agent: false }, (response) => {
        const status = response.statusCode ?? 0;
        text(response).then((answer) => resolve({ status, body: answer }), reject);
      })
      .on("socket", (socket) => background && socket.unref())
      .on("error", reject)
      .end(body);
  });
}

// Source text rather than a file, so that it survives a bundler.
const POST_ALL = `
  import("node:worker_threads").then(async ({ workerData: { requests, answers, done } }) => {
    try {
      for (const { url, headers, body } of requests) {
        const response = await fetch(url, { method: "POST", headers, body, redirect: "error" });
        answers.postMessage({ status: response.status, body: await response.text() });
      }
    } catch {}
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  });`;

/**
 * Posts in order where the event loop cannot run, as at exit: a worker thread sends while this one
 * waits. Returns the answers that came in time.
 */
export function postBlocking(posts: Post[], timeoutMs: number): Answer[] {
  const done = new Int32Array(new SharedArrayBuffer(4));
  const { port1: inbox, port2: answers } = new MessageChannel();
  const workerData = { requests: posts.map(addressed), answers, done };
  const options = { eval: true, workerData, transferList: [answers], execArgv: [], env: {} };
  const worker = new Worker(POST_ALL, options);
  worker.unref();
  Atomics.wait(done, 0, 0, timeoutMs);
  const received = posts.flatMap(() => receiveMessageOnPort(inbox)?.message ?? []);
  inbox.close();
  void worker.terminate();
  return received;
}

function addressed({ url = settings().url, path, headers, body }: Post) {
  const { token } = settings();
  // The daemon compares this with its own clock, and corrects the times of the calls.
  const stamped = { ...headers, "shapewatch-sent-at": String(Date.now()) };
  return {
    url: (url.includes("://") ? url : `http://${url}`).replace(/\/+$/, "") + path,
    headers: token ? { ...stamped, authorization: `Bearer ${token}` } : stamped,
    body: body.includes("\\ud") ? body.replace(ESCAPES, wellFormed) : body,
  };
}

// Cutting a string can leave half a surrogate pair, which JSON.stringify escapes and parsers refuse.
const ESCAPES = /\\\\|\\ud[89a-f]../g;
const wellFormed = (escape: string) => (escape.length === 2 ? escape : "\\ufffd");
