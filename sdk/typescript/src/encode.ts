/** Turns whatever a tool returns into JSON or text, without changing or consuming it. */

import { finished } from "node:stream/promises";

export const MAX_RESPONSE_BYTES = 8 << 20;

/** Why a result cannot be recorded, in words that quote none of it. */
export class Unreadable extends Error {}

/** A response at one moment: JSON in `body`, or raw `text`. */
export interface Snapshot {
  body?: string;
  text?: string;
  status?: number;
}

const decoder = new TextDecoder();

export function snapshot(result: unknown): Snapshot {
  if (typeof result === "string") return { text: result };
  if (typeof result !== "object" || result === null) return { body: stringify(result) };
  if (isAxiosResponse(result)) return { ...snapshot(result.data), status: result.status };
  if (isPlain(result) || Array.isArray(result)) return { body: dataAsJson(result) };
  if (result instanceof ArrayBuffer || result instanceof Uint8Array) {
    return { text: decode(new Uint8Array(result)) };
  }
  if (Symbol.asyncIterator in result || (Symbol.iterator in result && "next" in result)) {
    throw new Unreadable("an iterator or a stream");
  }
  return { body: dataAsJson(result) };
}

function dataAsJson(value: object): string {
  return isAllPlain(value, 0) ? stringify(value) : (JSON.stringify(value, onlyData) ?? "null");
}

/** Spares most results the replacer, which is slow. Its depth also ends a cycle. */
function isAllPlain(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  if (depth > 32) return false;
  if (Array.isArray(value)) return value.every((item) => isAllPlain(item, depth + 1));
  if (!isPlain(value)) return false;
  for (const key in value) if (!isAllPlain(value[key], depth + 1)) return false;
  return true;
}

/** Sees each value after its `toJSON`, by which a class says what its data is. */
function onlyData(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number(value);
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
  // A plain object from another realm, such as a test runner's, has its own `Object`.
  const name = isPlain(value) ? "Object" : (value.constructor?.name ?? "Object");
  if (name === "Object") return value;
  // The properties of any other object may hold a client's secrets, or hide the response.
  throw new Unreadable(`a ${name}, which is not plain data: return a plain object, or add toJSON`);
}

export function isResponse(result: unknown): result is Response {
  // Not `instanceof`: the undici package has a Response class of its own.
  return (result as Record<symbol, unknown> | null)?.[Symbol.toStringTag] === "Response";
}

/** Whether a successful response is a stream or a download, which only its caller should read. */
export function isStream(response: Response): boolean {
  const type = response.headers.get("content-type") ?? "";
  return response.ok && !/^$|[/+](json|xml|html|plain|csv)\s*(;|$)/i.test(type);
}

/** Reads a copy of a response, and leaves the original for its caller. */
export async function snapshotOfResponse(response: Response): Promise<Snapshot> {
  const { status } = response;
  if (!response.ok) return { text: "", status };
  if (response.bodyUsed) throw new Unreadable("a response that has been read already");
  if (isStream(response)) throw new Unreadable("a stream or a download");
  const reader = response.clone().body?.getReader();
  let isAbandoned = false;
  whenClosed(response.body, () => {
    isAbandoned = true;
    reader?.cancel().catch(() => undefined);
  });
  const chunks: Uint8Array[] = [];
  let size = 0;
  for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
    chunks.push(next.value);
    if ((size += next.value.length) > MAX_RESPONSE_BYTES) {
      // Not awaited: it settles only when the caller is done with the original too.
      reader?.cancel().catch(() => undefined);
      throw new Unreadable(`more than ${MAX_RESPONSE_BYTES} bytes`);
    }
  }
  if (isAbandoned) throw new Unreadable("a stream that its caller left");
  return { text: decode(Buffer.concat(chunks)), status };
}

/**
 * A caller who cancels a cloned body waits, with its connection open, until the copy is cancelled
 * too. `then` runs a turn after the body closes, by when the copy of a whole one has been read.
 */
function whenClosed(body: ReadableStream | null, then: () => void): void {
  if (!body) return;
  // Node's types leave out the web streams that this takes.
  finished(body as unknown as NodeJS.ReadableStream).then(
    () => setImmediate(then),
    () => undefined,
  );
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null)?.then === "function";
}

export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

export function stringify(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "null";
  } catch {
    return JSON.stringify(value, (_, item) => (typeof item === "bigint" ? Number(item) : item));
  }
}

export function isAxiosResponse(result: object): result is { data: unknown; status: number } {
  return "statusText" in result && "data" in result && "headers" in result && "config" in result;
}

function decode(bytes: Uint8Array): string {
  const text = decoder.decode(bytes);
  // JSON in a legacy charset keeps its shape. Of an image, it is enough that it is not JSON.
  return text.includes("\ufffd") && !/^\s*[[{]/.test(text) ? "binary" : text;
}
