"""Runs an agent against an inventory API that changes, and waits for the daemon's alert.

Usage: check.py TOOL COMMAND... The agent asks INVENTORY_URL for each item that it is given.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from urllib.request import ProxyHandler, build_opener

PATIENCE = 60
BEFORE, AFTER = 300, 20
alerts = Queue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        number = int(self.path.rpartition("-")[2])
        item = {"sku": f"A-{number}", "available": True, "quantity": 1 + number % 40}
        self.answer(item if number < BEFORE else {"data": item, "warnings": []})

    def do_POST(self):
        alerts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer({})

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def check(tool, agent, folder, own_url):
    (folder / "alerts").mkdir()
    (folder / "alerts/hook.yaml").write_text(f"name: hook\nwebhook: {{url: '{own_url}/alerts'}}")
    env = {**os.environ, "SHAPEWATCH_TOKEN": "a-token-for-this-check", "INVENTORY_URL": own_url}
    serve = ["shapewatch", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            addresses = (re.search(r"dashboard at (\S+)", line) for line in daemon.stderr)
            url = env["SHAPEWATCH_URL"] = next(filter(None, addresses))[1]
            env["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
            env["OTEL_EXPORTER_OTLP_HEADERS"] = "authorization=Bearer%20" + env["SHAPEWATCH_TOKEN"]
            skus = [f"A-{number}" for number in range(BEFORE + AFTER)]
            started = time.monotonic()
            subprocess.run([*agent, *skus], env=env, check=True, timeout=PATIENCE)
            alert = alerts.get(timeout=PATIENCE)
            opener = build_opener(ProxyHandler({}))
            opener.addheaders = [("Authorization", "Bearer " + env["SHAPEWATCH_TOKEN"])]
            tools = json.load(opener.open(f"{url}/v1/tools"))
        finally:
            daemon.terminate()
    name = tool.replace("HOST", own_url.removeprefix("http://"))
    assert [(it["tool"], it["calls"]) for it in tools] == [(name, len(skus))], tools
    assert (alert["tool"], alert["severity"]) == (name, "warning"), alert
    moves = [(it["kind"], it["path"], it.get("to")) for it in alert["changes"]]
    assert ("moved", "$", "$.data") in moves, alert
    print(f"{name}: alerted {time.monotonic() - started:.1f} s after the agent started")


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
with tempfile.TemporaryDirectory() as scratch:
    check(sys.argv[1], sys.argv[2:], Path(scratch), f"http://127.0.0.1:{server.server_port}")
