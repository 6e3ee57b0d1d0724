/** Records the tool results of an MCP client, before the client validates them. */

import { Call, Tool } from "./record.js";
import { identify } from "./request.js";

interface Message {
  method?: string;
  params?: { name?: string; arguments?: object };
}

interface Result {
  content?: { type: string; text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
}

type Send = (message: Message, ...rest: unknown[]) => Promise<Result>;

const originals = new WeakMap<Send, Send>();

/** Watches an MCP `Client` and returns it. Each MCP tool is a tool of the same name, after `prefix`. */
export function watchMcp<Client extends { request: unknown }>(
  client: Client,
  { prefix = "" }: { prefix?: string } = {},
): Client {
  const send = originals.get(client.request as Send) ?? (client.request as Send);
  const watched: Send = (message, ...rest) => {
    if (message.method !== "tools/call") return send.call(client, message, ...rest);
    const { name, arguments: named = {} } = message.params ?? {};
    const call = new Call(new Tool(prefix + name), identify(named));
    return send.call(client, message, ...rest).then(
      (result) => {
        if (result.isError) call.failed(result);
        // Without content, the server is asking for more input or has started a task.
        else if (result.content) void call.returned(output(result));
        return result;
      },
      (error) => {
        call.failed(error);
        throw error;
      },
    );
  };
  originals.set(watched, send);
  return Object.assign(client, { request: watched });
}

/** The part of a result that the daemon's own MCP paths watch too. */
function output({ structuredContent, content = [] }: Result): unknown {
  const [only] = content;
  return structuredContent ?? (content.length === 1 && only?.type === "text" ? only.text : content);
}
