/** Hashes a call's arguments and their names, so that the arguments never leave the process. */

import { isPlain, stringify } from "./encode.js";

/** `kind` is whatever, beside the argument names, decides which response is asked for. */
export function identify(named: object, kind = 0): string {
  try {
    let request = 0;
    // Sums, so that the order of the arguments does not matter.
    for (const name in named) {
      const value = (named as Record<string, unknown>)[name];
      // Agent frameworks pass null for each argument that the model left out.
      if (value === undefined || value === null) continue;
      const nameHash = hash(name);
      kind += nameHash;
      request += hash(typeof value === "string" ? value : describe(value), nameHash);
    }
    return `,"request":"${request & MASK}","request_kind":"${kind & MASK}"`;
  } catch {
    return "";
  }
}

/** Frameworks pass a tool's arguments as one object, and their own context after it. */
export function identifyCall(args: unknown[]): string {
  return identify(isPlain(args[0]) ? args[0] : args);
}

// Small integers, which are quick to print.
const MASK = 0x3fffffff;

/** FNV-1a, with a last mix so that sums of hashes do not cancel out. */
export function hash(text: string, seed = 0x811c9dc5): number {
  let state = seed | 0;
  for (let at = 0; at < text.length; at++)
    state = Math.imul(state ^ text.charCodeAt(at), 0x01000193);
  return Math.imul(state ^ (state >>> 15), 0x85ebca6b);
}

function describe(value: unknown): string {
  if (typeof value !== "object" || value instanceof URL) return String(value);
  // Clients and connections are not part of the question.
  return isPlain(value) || Array.isArray(value) || value instanceof Date ? stringify(value) : "";
}
