/** Records raw responses of `fetch`, before anything decodes them. */

import { isPlain, isStream } from "./encode.js";
import { Call, Tool } from "./record.js";
import { hash, identify } from "./request.js";
import { drop } from "./sender.js";
import { settings } from "./settings.js";

type Fetch = typeof fetch;
const MAX_PARSED_REQUEST = 64 << 10;

export interface FetchOptions {
  /** A name, or a function that may give one. Otherwise each route is a tool. */
  tool?: string | ((request: { method: string; url: URL }) => string | undefined);
  /** Host names, where `*` stands for any text. All hosts by default. */
  hosts?: string[];
}

const originals = new WeakMap<Fetch, Fetch>();

/** Returns a `fetch` that records. For every request: `globalThis.fetch = watchFetch(fetch)`. */
export function watchFetch(given: Fetch = fetch, options: FetchOptions = {}): Fetch {
  const inner = originals.get(given) ?? given;
  const hosts = (options.hosts ?? ["*"]).map(glob);

  function begin(...[input, init]: Parameters<Fetch>): Call | undefined {
    const request = typeof input === "string" || input instanceof URL ? undefined : input;
    const target = request?.url ?? String(input);
    if (!settings().enabled || !/^https?:/i.test(target) || !URL.canParse(target)) return undefined;
    const url = new URL(target);
    if (!hosts.some((host) => host.test(url.host) || host.test(url.hostname))) return undefined;
    const method = (init?.method ?? request?.method ?? "GET").toUpperCase();
    if (method === "HEAD" || method === "OPTIONS") return undefined;
    try {
      const name =
        typeof options.tool === "function" ? options.tool({ method, url }) : options.tool;
      const tool = new Tool(name || `${method} ${url.host}${url.pathname}`, !name);
      // The body of a Request is a stream, and without it two requests cannot be called equal.
      return new Call(tool, request?.body ? "" : identifyRequest(url, init?.body));
    } catch {
      drop("an HTTP call could not be named");
      return undefined;
    }
  }

  const watched: Fetch = async (input, init) => {
    const call = begin(input, init);
    try {
      const response = await inner(input, init);
      if (isAnswer(response) && !isStream(response)) void call?.returned(response);
      return response;
    } catch (error) {
      call?.failed(error);
      throw error;
    }
  };
  originals.set(watched, inner);
  return watched;
}

/** Redirects, "not modified" and ranges are neither a tool's answer nor its failure. */
function isAnswer({ ok, status }: Response): boolean {
  return status >= 400 || (ok && status !== 206);
}

/** A request's arguments are its path, its query parameters and the fields of its JSON body. */
function identifyRequest(url: URL, body: unknown): string {
  const text = body instanceof URLSearchParams ? String(body) : (body ?? "");
  if (typeof text !== "string") return "";
  const fields = fieldsOf(text);
  const named: Record<string, unknown> = { ...fields, "/": url.pathname + url.search };
  if (!fields && text) named.body = text;
  for (const name of url.searchParams.keys()) named[`?${name}`] = true;
  // GraphQL and JSON-RPC ask one route for different things, by these fields.
  const operation = fields?.operationName ?? fields?.method;
  return identify(named, typeof operation === "string" ? hash(operation) : 0);
}

function fieldsOf(body: string): Record<string, unknown> | undefined {
  if (!body.startsWith("{") || body.length > MAX_PARSED_REQUEST) return undefined;
  try {
    const fields: unknown = JSON.parse(body);
    return isPlain(fields) ? fields : undefined;
  } catch {
    return undefined;
  }
}

function glob(pattern: string): RegExp {
  return new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "i");
}
