"""A server on loopback that plays the daemon, and the tool behind it."""

import gzip
import json
import os
import subprocess
import sys
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import shapewatch

ITEM = {"sku": "A-104", "available": True, "quantity": 7}
PAGES = {
    "/items/42": (200, {"Content-Encoding": "gzip"}, gzip.compress(json.dumps(ITEM).encode())),
    "/moved": (302, {"Location": "/items/42"}, b""),
    "/broken": (200, {}, b'{"cut": \n'),
    "/old": (200, {"Sunset": "Sat, 31 Dec 2033 23:59:59 GMT", "Deprecation": "@1"}, b"{}"),
    "/cached": (304, {}, b""),
    "/down": (503, {}, b"down"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(*PAGES[self.path.partition("?")[0]])

    do_OPTIONS = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/chaos/calls":
            self.server.asked.append(json.loads(body))
            return self.answer(200, {}, json.dumps(self.server.answers.pop(0)).encode())
        if self.path != "/v1/calls":
            return self.answer(200, {}, b"{}")
        self.server.attempts.append((self.headers, body))
        self.server.answering.wait()
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.stored[self.headers["Idempotency-Key"]] = body
        return self.answer(status, {}, b"{}")

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.attempts, self.statuses, self.stored = [], [], {}
        self.asked, self.answers = [], []
        self.answering = threading.Event()
        self.answering.set()

    def calls(self):
        """Every call stored, once those of this process have arrived. Each line must be JSON."""
        assert shapewatch.flush(30)
        lines = b"".join(self.stored.values()).split(b"\n")[:-1]
        return [json.loads(line.decode(), parse_constant=pytest.fail) for line in lines]

    def run(self, script, **variables):
        env = {**os.environ, "SHAPEWATCH_URL": self.url, **variables}
        command = [sys.executable, "-c", "import shapewatch\n" + textwrap.dedent(script)]
        folder = Path(shapewatch.__file__).parent.parent
        done = subprocess.run(
            command, env=env, cwd=folder, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture(autouse=True)
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        shapewatch.configure(url=server.url, max_queue_bytes=16 << 20, chaos=False)
        yield server
        server.answering.set()
        shapewatch.flush(30)
        server.shutdown()
