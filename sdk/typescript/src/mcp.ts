/** Carries what an MCP client receives to the daemon, before the client validates it. */

import { Call, Tool } from "./record.js";
import { identify } from "./request.js";

interface Message {
  method?: string;
  params?: { name?: string; arguments?: object; taskId?: string; cursor?: string };
}

interface Result {
  isError?: boolean;
  task?: { taskId?: string };
  taskId?: string;
  status?: string;
  result?: Result;
  tools?: unknown[];
  nextCursor?: string | null;
}

interface Connected {
  getServerVersion?(): { name?: string; version?: string } | undefined;
  getInstructions?(): string | undefined;
}

type Send = (message: Message, ...rest: unknown[]) => Promise<Result>;

const MAX_TASKS = 4096;
const originals = new WeakMap<Send, Send>();

/** Watches an MCP `Client` and returns it. Each MCP tool is a tool of the same name, after `prefix`. */
export function watchMcp<Client extends { request: unknown }>(
  client: Client,
  { prefix = "" }: { prefix?: string } = {},
): Client {
  const send = originals.get(client.request as Send) ?? (client.request as Send);
  const listener = new Listener(client as Connected, prefix);
  const watched: Send = (message, ...rest) => {
    const { name, arguments: named = {} } = message.params ?? {};
    const isCall = message.method === "tools/call";
    const call = isCall ? new Call(new Tool(prefix + name), identify(named)) : undefined;
    return send.call(client, message, ...rest).then(
      (result) => {
        if (call) listener.answered(call, result);
        else listener.hear(message, result);
        return result;
      },
      (error) => {
        call?.failed(error);
        throw error;
      },
    );
  };
  originals.set(watched, send);
  return Object.assign(client, { request: watched });
}

/** Remembers what takes several requests: tasks, and the pages of a listing. */
class Listener {
  private readonly tasks = new Map<string, Call>();
  private pages?: { awaited: string; tools: unknown[] };

  constructor(
    private readonly client: Connected,
    private readonly prefix: string,
  ) {}

  answered(call: Call, result: Result | undefined): void {
    const task = (result?.task ?? result)?.taskId;
    if (task !== undefined) {
      if (this.tasks.size >= MAX_TASKS) this.tasks.delete(this.tasks.keys().next().value as string);
      this.tasks.set(task, call);
    }
    // An error's text stays here, since it may quote arguments.
    else if (!result || result.isError) call.failed(result);
    else call.carry("mcp_result", result);
  }

  hear({ method, params: { taskId = "", cursor } = {} }: Message, result: Result): void {
    if (method === "tools/list") return this.listed(cursor, result);
    const call = this.tasks.get(taskId);
    if (!call) return;
    const outcome = method === "tasks/result" ? result : result.result;
    if (outcome || result.status === "failed") {
      this.tasks.delete(taskId);
      this.answered(call, outcome);
    }
  }

  private listed(cursor: string | undefined, page: Result): void {
    const before = cursor === undefined ? undefined : this.pages;
    if (cursor !== before?.awaited) return;
    const tools = [...(before?.tools ?? []), ...(page.tools ?? [])];
    const awaited = page.nextCursor;
    this.pages = typeof awaited === "string" ? { awaited, tools } : undefined;
    const { prefix } = this;
    const server = this.client.getServerVersion?.();
    // Without either, two servers would be taken for one that keeps changing its tools.
    if (this.pages || !(server?.name || prefix)) return;
    const instructions = server && (this.client.getInstructions?.() ?? "");
    const declared = { prefix, version: server?.version, instructions, tools };
    new Call(new Tool(prefix + (server?.name || "MCP server")), "").carry("mcp_server", declared);
  }
}
