/**
 * Asks the daemon what is to happen to a call. Only a process that opted in ever gets here.
 * The daemon picks the fault and edits the response. This module only acts its answers out.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual, types } from "node:util";

import { type Answer, type Post, post, postBlocking } from "./daemon.js";
import { isResponse, isThenable, type Snapshot, snapshot, snapshotOfResponse } from "./encode.js";
import { imitate } from "./imitate.js";
import { type Call, field, responseField } from "./record.js";
import { warn } from "./sender.js";
import { settings } from "./settings.js";

const ASK_TIMEOUT_MS = 2000;
const CODES = { status: undefined, timeout: "ETIMEDOUT", connection: "ECONNRESET" };

interface Failure {
  kind: keyof typeof CODES;
  message: string;
  status?: number | null;
  retry_after?: number | null;
}

interface Order {
  action?: "proceed" | "return" | "raise";
  delay_ms?: number;
  injected?: boolean;
  /** The daemon wants to see the function's result. */
  ticket?: string;
  text?: string;
  json?: boolean;
  error?: Failure;
}

/** A failure that a chaos scenario ordered. */
export class ChaosError extends Error {
  override readonly name = "ChaosError";
  readonly code: string | undefined;
  readonly status: number | undefined;
  readonly retryAfter: number | undefined;

  constructor({ kind, message, status, retry_after }: Failure) {
    super(message);
    this.code = CODES[kind];
    this.status = status ?? undefined;
    this.retryAfter = retry_after ?? undefined;
  }
}

/** Returns what runs one call of `fn` under chaos, and returns or throws what its caller gets. */
export function chaosRunner(fn: unknown): (call: Call, run: () => unknown) => unknown {
  // A function that is not declared async may return promises, which only its first result shows.
  let isAsync: boolean | undefined = types.isAsyncFunction(fn) || undefined;

  return (call, run) => {
    const dialogue = new Dialogue(call);
    if (isAsync) return dialogue.ask("").then(() => dialogue.resume(run));
    let real: unknown;
    if (isAsync === undefined) {
      // Run before asking, or a caller who expects a promise might be handed a plain value.
      real = run();
      isAsync = isThenable(real);
      if (isAsync) {
        const promise = Promise.resolve(real);
        promise.catch(() => undefined);
        return dialogue.ask("").then(() => dialogue.resume(() => promise));
      }
      run = () => real;
    }
    dialogue.askBlocking("");
    return dialogue.resumeBlocking(run);
  };
}

/** Says that `require` refused a response. A framework may catch the error and tell nobody. */
export function reportRefusal(tool: string): void {
  if (!settings().chaos) return;
  postBlocking([asPost(JSON.stringify({ tool, refused: true }))], ASK_TIMEOUT_MS);
}

function asPost(body: string): Post {
  const headers = { "content-type": "application/json" };
  return { url: settings().chaosUrl, path: "/v1/chaos/calls", headers, body };
}

/** One question before the function, and one after it if the daemon wants to see its result. */
class Dialogue {
  private order: Order = {};
  private result: unknown;
  private thrown?: { error: unknown };

  constructor(private readonly call: Call) {}

  async ask(more: string): Promise<void> {
    this.hear(await post(this.question(more), ASK_TIMEOUT_MS, false).catch(() => undefined));
    if (this.order.delay_ms) await sleep(this.order.delay_ms);
  }

  /** Stops the event loop while it waits. */
  askBlocking(more: string): void {
    this.hear(postBlocking([this.question(more)], ASK_TIMEOUT_MS)[0]);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, this.order.delay_ms ?? 0);
  }

  async resume(run: () => unknown): Promise<unknown> {
    if (!this.proceeds()) return this.act();
    try {
      this.result = await run();
    } catch (error) {
      this.thrown = { error };
    }
    const { result } = this;
    const wanted = this.order.ticket && isResponse(result);
    const report = this.report(
      wanted ? await snapshotOfResponse(result).catch(() => undefined) : undefined,
    );
    if (report) await this.ask(report);
    return this.act();
  }

  resumeBlocking(run: () => unknown): unknown {
    if (!this.proceeds()) return this.act();
    try {
      this.result = run();
    } catch (error) {
      this.thrown = { error };
    }
    const report = this.report();
    if (report) this.askBlocking(report);
    return this.act();
  }

  private proceeds(): boolean {
    return this.order.action !== "return" && this.order.action !== "raise";
  }

  /** The fields of the second question, if there is to be one. `read` is a `Response`'s content. */
  private report(read?: Snapshot): string | undefined {
    const { result, order } = this;
    if (!order.ticket || isThenable(result) || (isResponse(result) && !read)) return undefined;
    const ticket = field("ticket", order.ticket);
    try {
      const seen = read ?? snapshot(result);
      if (this.thrown || (seen.status ?? 200) >= 300) return `${ticket},"error":"failed"`;
      // Such types are rebuilt from a real result, so a recording cannot stand in for the function.
      const typed = !isDeepStrictEqual(result, seen.text ?? JSON.parse(seen.body ?? ""));
      return `${ticket}${field("typed", typed || undefined)},${responseField(seen)}`;
    } catch {
      // A stream, or no JSON value: there is nothing to edit.
      return undefined;
    }
  }

  private act(): unknown {
    const { action, text = "", json = false, error } = this.order;
    if (action === "return") return imitate(this.result, text, json);
    if (action === "raise" && error) throw new ChaosError(error);
    if (this.thrown) throw this.thrown.error;
    return this.result;
  }

  private question(more: string): Post {
    const request = this.call.request.split(',"request_kind"')[0];
    return asPost(`${this.call.tool.head}${field("env", settings().env)}${request}${more}}`);
  }

  private hear(answer: Answer | undefined): void {
    try {
      if (answer?.status !== 200) throw new Error();
      this.order = { ...JSON.parse(answer.body) };
      this.call.injected ||= this.order.injected === true;
    } catch {
      this.order = {};
      const reason = answer ? `HTTP ${answer.status}` : "no answer";
      warn(`chaos is on, but asking for a fault failed, so none was injected: ${reason}`);
    }
  }
}
