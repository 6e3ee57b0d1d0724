import assert from "node:assert/strict";
import { test } from "node:test";

import { tool as langchainTool } from "@langchain/core/tools";
import { Client } from "@modelcontextprotocol/client";
import { InMemoryTransport, McpServer } from "@modelcontextprotocol/server";
import { tool as agentsTool, RunContext } from "@openai/agents";
import { watch, watchMcp } from "shapewatch";
import { z } from "zod";

import { ITEM, server } from "./server.mjs";

const schema = z.object({ sku: z.string() });
const lookup = watch("stock", async ({ sku }) => ({ ...ITEM, sku }));

test("under LangChain and OpenAI Agents tools", async () => {
  const described = { name: "stock", description: "Looks an item up." };
  assert.deepEqual(
    await langchainTool(lookup, { ...described, schema }).invoke({ sku: "A-104" }),
    ITEM,
  );
  const agents = agentsTool({ ...described, parameters: schema, execute: lookup });
  assert.deepEqual(await agents.invoke(new RunContext(), '{"sku":"A-104"}'), ITEM);
  const calls = await server.calls();
  assert.deepEqual(
    calls.map((call) => call.body),
    [ITEM, ITEM],
  );
  assert.equal(calls[0].request, calls[1].request);
});

test("an MCP client, and a watched function in its server", async () => {
  const tools = new McpServer({ name: "inventory", version: "1" });
  const text = (text) => ({ type: "text", text });
  tools.registerTool("lookup", { inputSchema: schema }, async (input) => ({
    content: [text("found")],
    structuredContent: await lookup(input),
  }));
  tools.registerTool("one", {}, () => ({ content: [text('{"a":1}')] }));
  tools.registerTool("two", {}, () => ({ content: [text("a"), text("b")] }));
  tools.registerTool("fails", {}, () => ({ content: [text("secret")], isError: true }));
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = watchMcp(watchMcp(new Client({ name: "test", version: "1" })), {
    prefix: "shop.",
  });
  await Promise.all([tools.connect(far), client.connect(near)]);

  await client.listTools();
  const found = await client.callTool({ name: "lookup", arguments: { sku: "A-104" } });
  assert.deepEqual(found.structuredContent, ITEM);
  for (const name of ["one", "two", "fails"]) await client.callTool({ name });
  await assert.rejects(client.callTool({ name: "unknown" }));
  await client.close();

  const [{ tool, mcp_server: declared }, ...calls] = await server.calls();
  assert.deepEqual(
    [tool, declared.prefix, declared.version, declared.tools.map((it) => it.name)],
    ["shop.inventory", "shop.", "1", ["lookup", "one", "two", "fails"]],
  );
  assert.deepEqual(calls[1].mcp_result.structuredContent, ITEM);
  assert.deepEqual(
    calls.map((it) => [it.tool, it.body ?? it.mcp_result?.content ?? it.error]),
    [
      ["stock", ITEM],
      ["shop.lookup", [text("found")]],
      ["shop.one", [text('{"a":1}')]],
      ["shop.two", [text("a"), text("b")]],
      ["shop.fails", "failed"],
      ["shop.unknown", "ProtocolError"],
    ],
  );
});

test("an MCP client's tasks and pages", async () => {
  const done = { content: [{ type: "text", text: "ready" }] };
  const [call, poll] = [{ name: "build" }, { taskId: "t" }];
  const client = watchMcp({ request: async (message) => message.reply }, { prefix: "ci." });
  for (const [method, params, reply] of [
    ["tools/call", call, { resultType: "task", taskId: "t", status: "working" }],
    ["tasks/get", poll, { taskId: "t", status: "working" }],
    ["tasks/get", poll, { taskId: "t", status: "completed", result: done }],
    ["tasks/get", poll, { taskId: "t", status: "completed", result: done }],
    ["tools/call", call, { task: { taskId: "t", status: "working" } }],
    ["tasks/get", poll, { taskId: "t", status: "completed" }],
    ["tasks/result", poll, done],
    ["tools/call", call, { task: { taskId: "t", status: "working" } }],
    ["tasks/get", poll, { taskId: "t", status: "failed" }],
    ["tools/list", { cursor: "unknown" }, { tools: [{ name: "z" }] }],
    ["tools/list", undefined, { tools: [{ name: "a" }], nextCursor: "" }],
    ["tools/list", { cursor: "" }, { tools: [{ name: "b" }] }],
  ]) {
    await client.request({ method, params, reply });
  }
  assert.deepEqual(
    (await server.calls()).map((it) => it.mcp_result ?? it.error ?? it.mcp_server.tools),
    [done, done, "failed", [{ name: "a" }, { name: "b" }]],
  );
});
