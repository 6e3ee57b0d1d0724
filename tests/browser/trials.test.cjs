const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { json } = require("node:stream/consumers");
const { test } = require("node:test");
const { daemon, inspect, open, press, see, serve } = require("./support.cjs");

const KEY = "typed-key-4f1d";

/** A chat completions server. Its model repeats what the tool said; the "careful" one retries first. */
function provider(mayAnswer) {
  return async (request, response) => {
    const { model, messages, tools } = await json(request);
    await mayAnswer(model);
    if (request.headers.authorization !== `Bearer ${KEY}`) return response.writeHead(401).end();
    const replies = messages.filter(({ role }) => role === "tool");
    const { name, parameters } = tools[0].function;
    const values = parameters.required.map((key) => [key, parameters.properties[key].enum?.[0] ?? "x"]);
    const call = { id: `call_${replies.length}`, type: "function", function: { name, arguments: JSON.stringify(Object.fromEntries(values)) } };
    const isDone = replies.length === (model === "careful" ? 2 : 1);
    const message = isDone ? { content: `<i>Here:</i> ${replies.at(-1).content}` } : { tool_calls: [call] };
    const usage = { prompt_tokens: 90, completion_tokens: 12 };
    response.end(JSON.stringify({ choices: [{ message: { role: "assistant", ...message } }], usage }));
  };
}

test("trials are started, followed, stopped, read and compared, and the key is not kept", async (t) => {
  let release;
  let requests = 0;
  const released = new Promise((resolve) => (release = resolve));
  const forever = new Promise(() => {});
  const url = await serve(t, provider((model) => (model === "stuck" ? forever : requests++ < 30 || released)));
  const watch = await daemon(t);
  const page = await open(t, `${watch.url}/trials`);
  const start = async (model) => {
    const first = page.getByRole("group", { name: "first" });
    await first.getByLabel("Provider").selectOption("openai");
    await first.getByLabel("Model").fill(model);
    await first.getByLabel("API key").fill(KEY);
    await first.getByLabel("Base URL").fill(url);
    await press(page, "Start");
  };
  const toList = () => page.getByRole("link", { name: "Trials", exact: true }).click();

  await start("");
  await see(page, "Name a model");
  assert.equal(await page.getByLabel("Base URL").first().inputValue(), url);
  assert.ok(!(await page.content()).includes(KEY));
  await see(page, "Enter the key again");
  await inspect(page, "trial-refused");

  await start("credulous");
  await see(page, /running, [1-9]\d* of 75/);
  release();
  await see(page, "75 cases scored");
  await inspect(page, "trial");
  await page.getByRole("link", { name: "silent" }).first().click();
  await see(page, "faulty reply");
  await see(page, "<i>Here:</i>");
  await inspect(page, "transcript");

  await toList();
  await start("careful");
  await see(page, "75 cases scored");
  await toList();
  await start("stuck");
  await press(page, "Stop");
  await see(page, "It stopped with");

  await toList();
  await page.getByLabel("Compare trial 1").check();
  await page.getByLabel("Compare trial 2").check();
  await inspect(page, "trials");
  await press(page, "Compare the two ticked");
  await see(page, "On 75 cases");
  await see(page, "is better");
  await inspect(page, "trials-compared");

  await watch.stop();
  const data = path.join(watch.cwd, ".shapewatch");
  const kept = fs.readdirSync(data).map((name) => fs.readFileSync(path.join(data, name), "latin1"));
  assert.ok(kept.some((text) => text.includes("credulous")));
  assert.ok(![...kept, watch.log()].some((text) => text.includes(KEY)));
});
