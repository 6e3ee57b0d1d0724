// Real daemons and a real Chromium for the dashboard's tests. With SCREENSHOTS=FOLDER, every page
// that is inspected is also saved there.

const assert = require("node:assert/strict");
const { execFile, execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const { after, before } = require("node:test");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const PATIENCE_MS = 60_000;
const LOOKS = {
  light: { colorScheme: "light", width: 1280 },
  dark: { colorScheme: "dark", width: 1280 },
  phone: { colorScheme: "light", width: 375 },
};

let browser;
before(async () => {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
});
after(() => browser.close());

/** Starts `shapewatch COMMAND` in a new folder that holds `files`. It ends with the test. */
async function daemon(t, { command = "serve", args = [], files = {}, env = {} } = {}) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), "shapewatch-browser-"));
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(cwd, name)), { recursive: true });
    fs.writeFileSync(path.join(cwd, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  const options = { cwd, env: { PATH: process.env.PATH, ...env } };
  const child = spawn("shapewatch", [command, "--listen", "127.0.0.1:0", ...args], options);
  const ended = once(child, "exit");
  const stop = () => (child.kill(), ended);
  t.after(() => stop().then(() => fs.rmSync(cwd, { recursive: true })));
  let log = "";
  const url = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (data) => {
        const found = /dashboard at (http:\S+)\s/i.exec((log += data));
        if (found) resolve(found[1]);
      });
    }
    ended.then(() => reject(new Error(log)));
  });
  const api = async (route, body) => {
    const headers = { "content-type": "application/json", authorization: `Bearer ${env.SHAPEWATCH_ADMIN_TOKEN}` };
    const response = await fetch(url + route, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  };
  /** Runs a command beside the daemon. A finding is no failure. */
  const run = (...args) =>
    new Promise((resolve, reject) => {
      const beside = { cwd, env: { ...options.env, SHAPEWATCH_URL: url } };
      execFile("shapewatch", args, beside, (error) => (!error || error.code === 1 ? resolve() : reject(error)));
    });
  return { url, cwd, api, run, stop, log: () => log };
}

/** Serves on a free loopback port until the test ends, and returns the address. */
async function serve(t, handler) {
  const server = http.createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Opens a page. A script error, a breach of the content policy or an outside request fails the test. */
async function open(t, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || faults.push(request.url()));
  t.after(() => context.close().then(() => assert.deepEqual(faults, [])));
  await page.goto(url);
  return page;
}

/** Checks a page in light, in dark and on a phone: it is accessible and nothing sticks out. */
async function inspect(page, name) {
  const toggleUpdates = () => page.evaluate(() => document.getElementById("live").click());
  await page.waitForLoadState();
  await toggleUpdates();
  await page.evaluate(axe.source);
  for (const [look, { colorScheme, width }] of Object.entries(LOOKS).reverse()) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    if (process.env.SCREENSHOTS) {
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${look}.png`, fullPage: true, caret: "initial" });
    }
    const { violations } = await page.evaluate("axe.run({ runOnly: ['wcag2a', 'wcag2aa'], preload: false, resultTypes: ['violations'] })");
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${name}, ${look}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, `${name}, ${look}`);
  }
  await toggleUpdates();
}

const see = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** `count` calls of one tool, spread over the minutes from `from` to `to` ago. */
function calls(count, [from, to], call) {
  return Array.from({ length: count }, (_, index) => ({
    at: new Date(Date.now() - (from + ((to - from) * index) / count) * 60_000).toISOString(),
    latency_ms: 120 + ((index * 37) % 60),
    ...(typeof call === "function" ? call(index) : call),
  }));
}

module.exports = { calls, daemon, inspect, open, press, see, serve };
