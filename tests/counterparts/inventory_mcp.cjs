// The server of inventory_mcp.py, built with the official TypeScript SDK.
//
// Usage: inventory_mcp.cjs legacy|modern stdio|http. `legacy` is version 1 of the SDK, with
// sessions; `modern` is version 2. Over HTTP it prints `listening at URL`.
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { z } = require("zod");

const [era, transport] = process.argv.slice(2);

function inventory(McpServer) {
  const server = new McpServer({ name: "inventory", version: "1.0.0" });
  const inputSchema = z.object({ sku: z.string() });
  const item = (sku) => ({ sku, available: true, quantity: 7 });
  const content = (sku) => [{ type: "text", text: JSON.stringify(item(sku)) }];
  const next = process.env.RELEASE === "2";
  server.registerTool(
    "lookup_inventory",
    {
      description: next ? "Stock of one item in one region." : "Stock of one item.",
      inputSchema: next ? inputSchema.extend({ region: z.string() }) : inputSchema,
      outputSchema: z.object({ sku: z.string(), available: z.boolean(), quantity: z.number() }),
    },
    ({ sku }) => ({ content: content(sku), structuredContent: item(sku) }),
  );
  server.registerTool("lookup_as_text", { inputSchema }, ({ sku }) => ({ content: content(sku) }));
  server.registerTool("always_fails", { inputSchema }, ({ sku }) => {
    throw new Error(`no stock record for ${sku}`);
  });
  return server;
}

function listen(handler) {
  const http = createServer(handler).listen(0, "127.0.0.1", () => {
    console.log(`listening at http://127.0.0.1:${http.address().port}/mcp`);
  });
}

function legacy() {
  const sdk = (name) => require(`@modelcontextprotocol/sdk/server/${name}.js`);
  const { McpServer } = sdk("mcp");
  if (transport === "stdio") {
    return inventory(McpServer).connect(new (sdk("stdio").StdioServerTransport)());
  }
  const sessions = new Map();
  listen(async (request, response) => {
    let session = sessions.get(request.headers["mcp-session-id"]);
    if (!session) {
      session = new (sdk("streamableHttp").StreamableHTTPServerTransport)({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, session),
      });
      await inventory(McpServer).connect(session);
    }
    await session.handleRequest(request, response);
  });
}

function modern() {
  const { McpServer, createMcpHandler } = require("@modelcontextprotocol/server");
  const build = () => inventory(McpServer);
  if (transport === "stdio") {
    return require("@modelcontextprotocol/server/stdio").serveStdio(build);
  }
  listen(require("@modelcontextprotocol/node").toNodeHandler(createMcpHandler(build)));
}

({ legacy, modern })[era]();
