const assert = require("node:assert/strict");
const fs = require("node:fs");
const http = require("node:http");
const { test } = require("node:test");
const { calls, daemon, inspect, open, press, see, serve } = require("./support.cjs");

const ITEM = { sku: "A-104", quantity: 3, tags: [{ name: "sale" }] };

/** Gives a tool a day of history, then renames a field in half of its responses. */
async function breakTool({ api }, tool, more = {}, renamed = "stock") {
  const { quantity, ...rest } = ITEM;
  await api("/v1/calls", calls(600, [1440, 8], { tool, body: ITEM, ...more }));
  await api("/v1/calls", calls(60, [6, 0], (n) => ({ tool, body: n % 2 ? ITEM : { ...rest, [renamed]: quantity }, ...more })));
  return (await api("/v1/incidents")).find((event) => event.tool === tool);
}

test("the demo's incident is opened, accepted and seen to resolve", async (t) => {
  const hook = await serve(t, (_, response) => response.end());
  const demo = await daemon(t, { command: "demo", env: { ALERT_WEBHOOK_URL: hook } });
  const page = await open(t, demo.url);
  await page.getByRole("link", { name: "known contract assertion failed" }).click();
  for (const answer of ["moved to $.data", "$.data.available:bool", "since it began", "first seen", "critical: sent"]) {
    await see(page, answer);
  }
  assert.deepEqual([await page.locator(".diff del").count(), await page.locator(".diff ins").count()], [5, 7]);
  assert.match(await page.locator("#answers").innerText(), /Confirmed\W+Yes/);
  await inspect(page, "incident");

  await page.getByText("Accept the change").click();
  await inspect(page, "incident-accepting");
  await press(page, "Accept these");
  await see(page, "Accepted by dashboard");
  await page.locator("#title").getByText("resolved").waitFor();
  assert.deepEqual(await demo.api("/v1/incidents"), []);
  await inspect(page, "incident-resolved");

  await page.getByRole("link", { name: "lookup_inventory" }).click();
  await see(page, "failing");
  await inspect(page, "tool");
});

test("the overview starts with how to send a call, follows a thousand tools, and says when it is stale", async (t) => {
  const refusing = await serve(t, (_, response) => response.writeHead(502).end());
  const watch = await daemon(t, { files: { "alerts/a.yaml": { name: "chat", webhook: { url: refusing } } } });
  const page = await open(t, watch.url);
  await see(page, `curl ${watch.url}/v1/tools/`);
  await inspect(page, "empty");

  await breakTool(watch, "lookup_price");
  await breakTool(watch, "search_orders", { env: "staging" });
  await watch.api("/v1/calls", calls(300, [900, 0], { tool: "get_weather", body: ITEM }));
  await see(page, "2 open incidents");
  await see(page, "Cannot deliver to chat");
  await inspect(page, "overview");

  await watch.api("/v1/calls", calls(997, [60, 0], (n) => ({ tool: `tool_${n}`, body: ITEM })));
  await see(page, "1,000 tools");
  const rows = page.locator("#tools tbody tr");
  assert.equal(await rows.count(), 100);
  assert.match(await rows.first().innerText(), /lookup_price/);

  await page.keyboard.press("/");
  await page.keyboard.type("TOOL_99");
  await see(page, "8 tools");
  assert.equal(await page.locator(":focus").inputValue(), "TOOL_99");
  await page.getByLabel("Search tools").fill("");
  await page.getByLabel("Environment").selectOption("staging");
  await see(page, /^1 tool$/);
  await page.reload();
  assert.match(await rows.innerText(), /search_orders/);

  await watch.stop();
  await see(page, "The daemon does not answer");
});

test("an incident is handled by keyboard, and updates leave a half-filled form alone", async (t) => {
  const watch = await daemon(t, { env: { SHAPEWATCH_ADMIN_TOKEN: "admin", SHAPEWATCH_TOKEN: "send" } });
  const { id } = await breakTool(watch, "lookup_price");
  const page = await open(t, `${watch.url}/incidents/${id}`, { httpCredentials: { username: "night-shift", password: "admin" } });
  const tabTo = async (text) => {
    for (let presses = 0; presses < 20; presses++) {
      await page.keyboard.press("Tab");
      if ((await page.evaluate(() => document.activeElement.textContent)) === text) return page.keyboard.press("Enter");
    }
    assert.fail(`${text} is out of reach`);
  };
  await tabTo("Acknowledge");
  await see(page, "Acknowledged by night-shift");
  await page.waitForLoadState();

  await tabTo("Silence…");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.type("vendor ");
  await watch.api("/v1/acks", { incident: id, by: "day-shift" });
  await see(page, "Acknowledged by day-shift");
  await page.keyboard.type("is on it\n");
  await see(page, "Silenced by night-shift");
  assert.equal((await watch.api("/v1/alerts")).silences[0].reason, "vendor is on it");
  await press(page, "Lift");
  await see(page, "Silence…");

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download the scenario").click()]);
  assert.match(fs.readFileSync(await download.path(), "utf8"), /path: \$\.quantity\s+to: \$\.stock/);
});

test("without script and under a path prefix, a change is accepted, undone and retired", async (t) => {
  const watch = await daemon(t);
  await breakTool(watch, "GET api/../items");
  const front = await serve(t, (request, response) => {
    if (!request.url.startsWith("/ops/watch/")) return response.writeHead(404).end();
    const { method, headers } = request;
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    request.pipe(http.request(watch.url + request.url.slice("/ops/watch".length), { method, headers }, relay));
  });
  const page = await open(t, `${front}/ops/watch/`, { javaScriptEnabled: false });
  const accept = async (link) => {
    await page.getByRole("link", { name: link }).click();
    await page.getByText("Accept the change").click();
    await press(page, "Accept these");
    await page.getByRole("link", { name: "the tool's page" }).click();
  };
  await accept("new response variant");
  await press(page, "Undo");
  await accept("This tool has an open incident");
  await page.getByText("Retire the old side").click();
  await press(page, "Retire it");
  await see(page, "old side retired");
});

test("names from outside stay text", async (t) => {
  const markup = `"><img src=x onerror=alert(1)><script>alert(2)</script>`;
  const watch = await daemon(t);
  await breakTool(watch, markup, { agent: markup, trace_id: markup }, "<img src=x>");
  const page = await open(t, `${watch.url}/?q=${encodeURIComponent(markup)}`);
  for (const next of [/new response variant/, markup, "Overview"]) {
    await see(page, markup);
    assert.equal(await page.locator("main :is(img, script)").count(), 0);
    await inspect(page, "markup");
    await page.getByRole("link", { name: next }).first().click();
  }
});

test("a form on another site cannot act", async (t) => {
  const watch = await daemon(t);
  const { id } = await breakTool(watch, "lookup_price");
  const form = `<form method=post action="${watch.url}/incidents/${id}/ack"><button>Go</button></form>`;
  const page = await open(t, await serve(t, (_, response) => response.setHeader("content-type", "text/html").end(form)));
  await press(page, "Go");
  await see(page, "another origin");
  assert.deepEqual((await watch.api("/v1/alerts")).acks, []);
});

test("failed calls and a failed probe each get a page that speaks of them", async (t) => {
  const api = await serve(t, (_, response) => response.end("{}"));
  const probe = { name: "has-sku", tool: "lookup_price", every: "1s", http: { url: api }, expect: { fields: { "$.sku": "string" } } };
  const watch = await daemon(t, { files: { "probes/a.yaml": probe } });
  await watch.api("/v1/calls", calls(600, [600, 8], { tool: "get_weather", body: ITEM }));
  await watch.api("/v1/calls", calls(90, [6, 0], (n) => ({ tool: "get_weather", body: ITEM, status: n % 3 ? 503 : 200 })));
  const page = await open(t, watch.url);
  await page.locator("#open").getByRole("link", { name: "get_weather" }).click();
  await see(page, "failed calls rose");
  assert.equal(await page.locator(".plot .new").count(), 0);
  assert.ok((await page.locator(".plot .failed").count()) > 0);
  await inspect(page, "incident-failing");
  await page.goBack();
  await page.locator("#open").getByRole("link", { name: "lookup_price" }).click();
  await see(page, "It stays open until probe has-sku passes");
  await inspect(page, "incident-probe");
});

test("each figure is what was sent, while open, once resolved and after a restart", async (t) => {
  const first = await daemon(t);
  const [tool, long] = ["lookup_price", "a_very_long_field_name_".repeat(5)];
  const body = { ...ITEM, [long]: 1 };
  await first.api("/v1/calls", calls(400, [300, 100], { tool, body, latency_ms: 100 }));
  await first.api("/v1/calls", calls(90, [99, 60], { tool, body: { ...body, sku: undefined }, latency_ms: 100 }));
  const [{ id }] = await first.api("/v1/incidents");
  const page = await open(t, `${first.url}/incidents/${id}`);
  assert.match(await page.locator("#answers").innerText(), /Affected\s+100%\s+since it began, 90 calls so far/);
  await first.api("/v1/silences", { tool: "*", duration: "1h", by: "day-shift" });
  await see(page, "Silenced by day-shift, for * (every environment)");
  await page.getByText("Lift…").click();
  await see(page, "This silence covers * (every environment)");
  await press(page, "Lift it for all");
  await first.api("/v1/calls", calls(200, [59, 40], { tool, body, latency_ms: 100 }));
  await first.api("/v1/calls", calls(4, [21, 20], { tool, error: "OSError", latency_ms: 30_000 }));

  const check = async ({ url }) => {
    await page.goto(`${url}/incidents/${id}`);
    assert.match(await page.locator("#answers").innerText(), /Affected\s+90 calls\s+100% while it lasted/);
    await page.getByRole("link", { name: tool }).click();
    const figures = await page.locator("#figures").innerText();
    assert.match(figures, /Calls in 7 days\s+694/);
    assert.match(figures, /Failed\s+100%\s+of the last 4 calls, 2\dm ago; 0.6% in 7 days/);
    assert.match(figures, /median in 7 days: 100 ms/);
  };
  await check(first);
  await first.stop();
  await see(page, /stood at \d\d:\d\d:\d\d UTC/);
  await page.locator("#live").click();
  assert.match(await page.locator("#stale").innerText(), /does not answer/);
  await check(await daemon(t, { args: ["--data", `${first.cwd}/.shapewatch`] }));
  await page.setViewportSize({ width: 375, height: 800 });
  const fields = page.getByRole("group", { name: "Fields" });
  assert.ok(await fields.evaluate((box) => box.scrollWidth <= box.clientWidth));
});

test("one cause is one entry, acknowledged at once, and live behind a proxy with no url", async (t) => {
  const watch = await daemon(t);
  for (const tool of ["a", "b", "c"]) await breakTool(watch, tool);
  const front = await serve(t, (request, response) => {
    const headers = { ...request.headers, host: new URL(watch.url).host };
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    request.pipe(http.request(watch.url + request.url, { headers }, relay).on("error", () => response.destroy()));
  });
  const page = await open(t, front);
  await breakTool(watch, "d");
  await see(page, "and 3 more");
  await page.goto(watch.url);
  await page.getByRole("link", { name: "and 3 more" }).click();
  await inspect(page, "group");
  await press(page, "Acknowledge all");
  await see(page, "All are acknowledged");
  assert.equal((await watch.api("/v1/alerts")).acks.length, 4);
});
