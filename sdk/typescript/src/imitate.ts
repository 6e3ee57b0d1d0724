/** Gives an edited response the types of the real one, which its caller expects. */

import { isAxiosResponse, isResponse, stringify } from "./encode.js";

export function imitate(real: unknown, text: string, isJson: boolean): unknown {
  if (typeof real === "string") return text;
  if (real instanceof Uint8Array) return Buffer.from(text);
  if (real instanceof ArrayBuffer) return new TextEncoder().encode(text).buffer;
  if (isResponse(real)) return response(real, text);
  if (isObject(real) && isAxiosResponse(real)) {
    return { ...real, data: imitate(real.data, text, isJson) };
  }
  return isJson ? rebuild(real, JSON.parse(text)) : text;
}

function response(real: Response, text: string): Response {
  real.body?.cancel().catch(() => undefined);
  const headers = new Headers(real.headers);
  for (const name of ["content-encoding", "content-length"]) headers.delete(name);
  const imitation = new Response(text, {
    status: real.body && real.ok ? real.status : 200,
    headers,
  });
  return Object.defineProperty(imitation, "url", { value: real.url });
}

/** `value` in the classes of `real`. Parts that did not change are the real objects. */
function rebuild(real: unknown, value: unknown): unknown {
  if (real instanceof Map && isObject(value)) return new Map(Object.entries(value));
  if (real instanceof Set && Array.isArray(value)) return new Set(value);
  if (real !== undefined && stringify(real) === stringify(value)) return real;
  if (!isObject(real) || !isObject(value) || Array.isArray(real) !== Array.isArray(value))
    return value;
  if (Array.isArray(value)) return value.map((item, at) => rebuild(real[at], item));
  const fields = Object.entries(value).map(([name, item]) => [name, rebuild(real[name], item)]);
  return Object.setPrototypeOf(Object.fromEntries(fields), Object.getPrototypeOf(real));
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}
