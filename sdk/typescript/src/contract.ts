/** Fails closed: checks the fields that a caller requires, in the caller's own process. */

import { reportRefusal } from "./chaos.js";
import { isPlain, type Snapshot, Unreadable } from "./encode.js";

const KINDS = ["boolean", "number", "integer", "string", "array", "object", "null", "any"] as const;
type Kind = (typeof KINDS)[number];
const MAX_PROBLEMS = 20;

/** A type, a choice of two, an object's fields, or an array's one element type. */
export type Requirement =
  Kind | `${Kind} | ${Kind}` | { readonly [field: string]: Requirement } | readonly [Requirement];

export interface Problem {
  path: string;
  expected: string;
  /** A type's name, or "missing". Never a value. */
  found: string;
}

/** A response lacks a required field, or has it with another type. */
export class ContractError extends Error {
  override readonly name = "ContractError";

  constructor(
    readonly tool: string,
    readonly problems: Problem[],
  ) {
    const sentences = problems.map((it) => `${it.path} is ${it.found}, expected ${it.expected}`);
    super(`${tool}: ${sentences.join("; ")}`);
  }
}

interface Rule {
  kinds: string[];
  fields?: [string, Rule][];
  items?: Rule;
}

/** Returns the check, which throws `ContractError`. */
export function contract(tool: string, require: Requirement) {
  const rule = compile(require);
  return (response: Snapshot | Unreadable): void => {
    const problems = problemsOf(response, rule).slice(0, MAX_PROBLEMS);
    if (problems.length === 0) return;
    reportRefusal(tool);
    throw new ContractError(tool, problems);
  };
}

function compile(spec: unknown): Rule {
  if (Array.isArray(spec) && spec.length === 1)
    return { kinds: ["array"], items: compile(spec[0]) };
  if (isPlain(spec)) {
    return { kinds: ["object"], fields: Object.entries(spec).map(([k, v]) => [k, compile(v)]) };
  }
  const kinds = typeof spec === "string" ? spec.split("|").map((kind) => kind.trim()) : [""];
  if (kinds.every((kind) => KINDS.includes(kind as Kind))) return { kinds };
  throw new TypeError(
    `require cannot check ${JSON.stringify(spec) ?? typeof spec}: use ${KINDS.join(", ")}, ` +
      `"a | b", an object of fields, or an array of one element type`,
  );
}

function problemsOf(response: Snapshot | Unreadable, rule: Rule): Problem[] {
  if (response instanceof Unreadable) return [problem("$", rule, response.message)];
  const { body, text, status = 200 } = response;
  if (status >= 300) return [problem("$", rule, `an HTTP ${status} response`)];
  let document: unknown;
  try {
    document = JSON.parse(body ?? text ?? "");
  } catch {
    return [problem("$", rule, "not JSON")];
  }
  return check("$", document, rule);
}

function check(path: string, value: unknown, rule: Rule): Problem[] {
  const found = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
  const admits = (kind: string) =>
    kind === found || kind === "any" || (kind === "integer" && Number.isInteger(value));
  if (!rule.kinds.some(admits)) return [problem(path, rule, found)];
  const { fields = [], items } = rule;
  if (items)
    return (value as unknown[]).flatMap((item, at) => check(`${path}[${at}]`, item, items));
  const object = value as Record<string, unknown>;
  return fields.flatMap(([name, inner]) =>
    Object.hasOwn(object, name)
      ? check(`${path}.${name}`, object[name], inner)
      : [problem(`${path}.${name}`, inner, "missing")],
  );
}

function problem(path: string, rule: Rule, found: string): Problem {
  return { path, expected: rule.kinds.join(" or "), found };
}
