const assert = require("node:assert/strict");
const path = require("node:path");
const { test } = require("node:test");
const { calls, daemon, inspect, open, press, see, serve } = require("./support.cjs");

const ITEM = { sku: "A-104", available: true, updated_at: "2026-07-20T03:00:00Z" };
const AGENT = path.join(__dirname, "../../examples/inventory_agent.py");
const scenarios = (fault, schedule) => [{ name: "trouble", target: "tool", fault, schedule }];

test("a drill is followed and stopped, and its incident offers nothing to accept", async (t) => {
  const watch = await daemon(t, { files: { "shapewatch.yaml": { env: "staging", chaos: { environments: ["staging"] } } } });
  const tool = "lookup_inventory";
  await watch.api("/v1/calls", calls(600, [600, 15], (n) => ({ tool, body: ITEM, request: `${n}` })));
  const page = await open(t, `${watch.url}/chaos`);
  await see(page, "chaos sweep --publish");
  const { id } = await watch.api("/v1/chaos/experiments", { name: "Envelope drill", drill: true, scenarios: scenarios({ kind: "envelope" }) });
  await see(page, "is injecting faults");
  await page.getByRole("link", { name: "Envelope drill" }).click();

  // What a hook that has opted in does.
  for (let n = 0; n < 12; n++) {
    const call = { tool, request: `${n}` };
    const { ticket } = await watch.api("/v1/chaos/calls", call);
    const { text, injected } = await watch.api("/v1/chaos/calls", { ...call, ticket, body: ITEM });
    await watch.api("/v1/calls", [{ ...call, text, injected }]);
  }
  await page.getByRole("link", { name: "new response variant" }).click();
  await see(page, "this is a drill");
  assert.equal(await page.locator("main form").count(), 0);
  await page.goBack();
  await press(page, "Stop");
  await see(page, "stopped by dashboard");
  assert.equal((await watch.api(`/v1/chaos/experiments/${id}`)).running, false);
  await inspect(page, "drill");
});

test("published runs are compared, and a sweep shows its field map", async (t) => {
  const INVENTORY_URL = await serve(t, (_, response) => response.setHeader("content-type", "application/json").end(JSON.stringify(ITEM)));
  const files = { ".agentbreak/scenarios.yaml": { scenarios: scenarios({ kind: "envelope" }) } };
  const watch = await daemon(t, { files, env: { INVENTORY_URL } });
  const publish = (command, label, ...flags) =>
    watch.run("chaos", command, "--publish", "-l", label, "--upstream-env", "INVENTORY_URL", "--", "python3", AGENT, ...flags);
  await publish("run", "defaults");
  await publish("run", "fails closed", "--fail-closed");
  await publish("sweep", "every field");

  const page = await open(t, `${watch.url}/chaos`);
  await page.getByLabel("Compare defaults").check();
  await page.getByLabel("Compare fails closed").check();
  await inspect(page, "chaos");
  await press(page, "Compare the two ticked");
  await see(page, "The score went from 50 to 0");
  await inspect(page, "chaos-compared");

  await page.goBack();
  await page.getByRole("link", { name: "every field" }).click();
  assert.match(await page.getByRole("row", { name: "$.available" }).innerText(), /silently wrong/);
  assert.match(await page.getByRole("row", { name: "$.updated_at" }).innerText(), /unaffected/);
  await inspect(page, "sweep");
});
