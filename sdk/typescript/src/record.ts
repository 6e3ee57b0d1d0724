/** Writes one call as a line for the daemon. Nothing here throws in the caller. */

import {
  isResponse,
  MAX_RESPONSE_BYTES,
  type Snapshot,
  snapshot,
  snapshotOfResponse,
  stringify,
  Unreadable,
} from "./encode.js";
import { identify } from "./request.js";
import { add, drop, expect } from "./sender.js";
import { settings } from "./settings.js";

export interface RecordOptions {
  /** Marks the call as failed. Only its class is sent, since messages quote values. */
  error?: unknown;
  arguments?: object;
  status?: number;
  latencyMs?: number;
  env?: string;
  agent?: string;
  traceId?: string;
}

/** Records one response, as it is now, or with `error` one failed call. */
export function record(tool: string, response: unknown, options: RecordOptions = {}): void {
  const request = options.arguments ? identify(options.arguments) : "";
  const call = new Call(new Tool(tool), request, options);
  if (options.error === undefined || options.error === null) call.returned(response);
  else call.failed(options.error);
}

export class Tool {
  /** How its lines start: the daemon walks a response in place once it knows the tool. */
  readonly head: string;
  /** For warnings. A route's path may hold ids or secrets until the daemon has folded it. */
  readonly label: string;

  constructor(name: string, isRoute = false) {
    this.head = `{"tool":${stringify(name)}${isRoute ? ',"route":true' : ""}`;
    this.label = isRoute ? name.replace(/\/.*/s, "") : name;
  }
}

/** One call, from its start. Without `given`, it times itself. */
export class Call {
  /** A fault touched it, so the daemon must learn nothing from it. */
  injected = false;
  /** What the response's headers announce, as fields of the line. */
  private notices = "";
  private readonly started = performance.now();
  private readonly traceId = currentTraceId();

  constructor(
    readonly tool: Tool,
    readonly request: string,
    private readonly given?: RecordOptions,
  ) {}

  /** Returns what was recorded, or why nothing was. A `Response` is read in the background. */
  returned(result: unknown): Snapshot | Unreadable | Promise<Snapshot | Unreadable> {
    if (isResponse(result)) {
      for (const name of ["sunset", "deprecation"]) {
        this.notices += field(`${name}_header`, result.headers.get(name) ?? undefined);
      }
      const read = snapshotOfResponse(result).then(
        (response) => this.write(response),
        (error) => (error instanceof Unreadable ? this.lost(error) : this.broke(error)),
      );
      expect(read.then(() => undefined));
      return read;
    }
    try {
      return this.write(snapshot(result));
    } catch (error) {
      return this.lost(error instanceof Unreadable ? error : new Unreadable("no JSON value"));
    }
  }

  /** Sends part of an MCP message whole, for the daemon to read. */
  carry(name: "mcp_result" | "mcp_server", value: object): void {
    if (!settings().enabled) return;
    try {
      const json = stringify(value);
      if (json.length <= MAX_RESPONSE_BYTES) add(this.line(`"${name}":${json}`));
      else this.lost(new Unreadable(`more than ${MAX_RESPONSE_BYTES} bytes`));
    } catch {
      this.lost(new Unreadable("no JSON value"));
    }
  }

  failed(error: unknown): void {
    const name = error instanceof Error ? error.name : "failed";
    if (settings().enabled) add(this.line(`"error":${stringify(name)}`));
  }

  private write(response: Snapshot): Snapshot {
    const { body, text } = response;
    if ((body ?? text ?? "").length > MAX_RESPONSE_BYTES) {
      this.lost(new Unreadable(`more than ${MAX_RESPONSE_BYTES} bytes`));
    } else if (settings().enabled) {
      add(this.line(responseField(response), response.status));
    }
    return response;
  }

  private broke(error: unknown): Unreadable {
    this.failed(error);
    return new Unreadable("a response that broke off");
  }

  private lost(why: Unreadable): Unreadable {
    if (settings().enabled) drop(`${this.tool.label} returned ${why.message}`);
    return why;
  }

  private line(outcome: string, status?: number): string {
    const { env, agent } = settings();
    const { given } = this;
    const latencyMs = given ? given.latencyMs : performance.now() - this.started;
    return (
      this.tool.head +
      timeField() +
      latencyField(latencyMs) +
      this.request +
      field("status", given?.status ?? status) +
      field("env", given?.env ?? env) +
      field("agent", given?.agent ?? agent) +
      field("trace_id", given?.traceId ?? this.traceId) +
      this.notices +
      (this.injected ? ',"injected":true' : "") +
      `,${outcome}}\n`
    );
  }
}

export function responseField({ body, text }: Snapshot): string {
  return body === undefined ? `"text":${stringify(text)}` : `"body":${body}`;
}

export function field(name: string, value: unknown): string {
  return value === undefined ? "" : `,"${name}":${stringify(value)}`;
}

// Printing a number that is not a small integer costs as much as the rest of a line.
function latencyField(ms: number | undefined): string {
  return Number.isFinite(ms) ? `,"latency_ms":${Math.round((ms as number) * 1000)}e-3` : "";
}

const printed = { ms: 0, field: "" };

function timeField(): string {
  const ms = Date.now();
  if (ms !== printed.ms) Object.assign(printed, { ms, field: `,"at":${ms}` });
  return printed.field;
}

// Where every copy of OpenTelemetry's API meets, which spares a dependency on it.
const OTEL_API = Symbol.for("opentelemetry.js.api.1");
const OTEL_SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

interface OtelApi {
  context?: {
    active(): { getValue(key: symbol): { spanContext(): { traceId: string } } | undefined };
  };
}

function currentTraceId(): string | undefined {
  const api = (globalThis as Record<symbol, OtelApi | undefined>)[OTEL_API];
  const traceId = api?.context?.active().getValue(OTEL_SPAN)?.spanContext().traceId;
  return traceId && /[^0]/.test(traceId) ? traceId : undefined;
}
