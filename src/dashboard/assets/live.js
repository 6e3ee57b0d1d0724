// Keeps a page fresh: fetches it again and changes only what differs, so that focus, selection,
// open sections and half-filled forms stay as they are.
//
// It is no module: a browser asks for one with an `Origin`, which a daemon behind a proxy may not know.

"use strict";

const EVERY_MS = 2000;
const PATIENCE_MS = 15000;

const toggle = document.getElementById("live");
const stale = document.getElementById("stale");
const search = () => document.querySelector("form[role=search]");

let paused = false;
let freshAt = new Date();
let problem = "";
let timer;
let request = new AbortController();

/** Whether `old` can be edited into `fresh`. A form is never reused for another action. */
function isSame(old, fresh) {
  const hidden = (node) => [...node.querySelectorAll(":scope > input[type=hidden]")].map((input) => input.value);
  const action = (node) => (node.nodeName === "FORM" ? [node.getAttribute("action"), ...hidden(node)].join("\n") : "");
  return old.nodeName === fresh.nodeName && old.id === fresh.id && action(old) === action(fresh);
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // What a person is about to confirm must not change under their hand.
  if (!old.matches("details.action[open]")) patchChildren(old, fresh);
}

function patchChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...parent.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const moved = node.id && [...parent.children].find((child) => child.id === node.id);
    while (moved && next !== moved && !next.id) next = drop(next);
    if (next && isSame(next, node)) {
      patch(next, node);
      next = next.nextSibling;
    } else if (moved) {
      patch(parent.insertBefore(moved, next), node);
    } else {
      parent.insertBefore(node, next);
    }
  }
  while (next) next = drop(next);
}

/** Removes a node, and returns the one after it. */
function drop(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

function showState(news = problem) {
  problem = news;
  toggle.textContent = paused ? "Paused" : problem ? "Offline" : "Live";
  toggle.dataset.state = toggle.textContent;
  const warning = problem ? `${problem} This is how things stood at ${freshAt.toISOString().slice(11, 19)} UTC.` : "";
  if (stale.textContent !== warning) stale.textContent = warning;
}

async function refresh() {
  clearTimeout(timer);
  request.abort();
  const { signal } = (request = new AbortController());
  const started = performance.now();
  try {
    const response = await fetch(location.href, {
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.redirected) return location.replace(response.url);
    if (response.ok) {
      patchChildren(document.querySelector("main"), page.querySelector("main"));
      document.title = page.title;
      freshAt = new Date();
    }
    showState(response.ok ? "" : `The daemon answered ${response.status}.`);
  } catch {
    if (signal.aborted) return;
    showState("The daemon does not answer.");
  }
  // A busy daemon, or a tab that nobody looks at, is asked less often.
  schedule(Math.max(EVERY_MS * (document.hidden ? 15 : 1), 5 * (performance.now() - started)));
}

function schedule(wait) {
  if (!paused) timer = setTimeout(refresh, Math.min(wait, 30000));
}

function filter(event) {
  if (event.target.closest("form") !== search() || !search()) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(search())].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : "./");
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);
document.addEventListener("visibilitychange", () => document.hidden || paused || refresh());
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && search() && !event.target.matches("input, select")) {
    event.preventDefault();
    search().elements.q.focus();
  } else if (event.key === "Escape") {
    const open = event.target.closest("details[open]");
    open?.removeAttribute("open");
    open?.querySelector("summary").focus();
  }
});
toggle.addEventListener("click", () => {
  paused = !paused;
  clearTimeout(timer);
  request.abort();
  showState();
  schedule(0);
});

// A page that came with an error status has nothing that could go stale.
if (performance.getEntriesByType("navigation")[0]?.responseStatus !== 404) {
  toggle.hidden = false;
  showState("");
  schedule(EVERY_MS);
}
