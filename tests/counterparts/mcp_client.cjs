// What mcp_client.py does, with the official TypeScript client: version 1 for `legacy`, else 2.
const [mode, ...servers] = process.argv.slice(2);
const isLegacy = mode === "legacy";
const load = (old, current) =>
  require(isLegacy ? `@modelcontextprotocol/sdk/client/${old}.js` : `@modelcontextprotocol/client${current}`);
const { Client } = load("index", "");
const { StreamableHTTPClientTransport } = load("streamableHttp", "");
const { StdioClientTransport } = load("stdio", "/stdio");

async function visit(server) {
  const options = isLegacy ? {} : { versionNegotiation: { mode: "auto" } };
  const client = new Client({ name: "visitor", version: "1.0.0" }, options);
  await client.connect(
    typeof server === "string"
      ? new StreamableHTTPClientTransport(new URL(server))
      : new StdioClientTransport({ command: server[0], args: server.slice(1) }),
  );
  const progress = [];
  const listening = { onprogress: (it) => progress.push(it.progress) };
  const call = (name, label, extra) =>
    client.callTool({ name, arguments: { label } }, ...(isLegacy ? [undefined, extra] : [extra]));
  const results = [
    await client.listTools(),
    await call("count", "é", listening),
    await call("jam"),
    ...(await Promise.all([..."abcd"].map((label) => call("meet", label)))),
  ];
  const refusal = await client.readResource({ uri: "shelf://absent" }).catch((it) => it.message);
  await client.close();
  return { results, progress, refusal };
}

async function main() {
  const visits = [];
  for (const server of servers) visits.push(await visit(JSON.parse(server)));
  console.log(JSON.stringify(visits));
}

main();
