"""What `watch` costs its caller, beside json.dumps of the same result. Run: python bench.py

Times are CPU time. "with delivery" adds the background thread's.
"""

import json
import multiprocessing
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing.connection import Connection
from statistics import median
from time import process_time, thread_time

import shapewatch

ROUNDS = 41


class Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


def serve(port: Connection) -> None:
    server = HTTPServer(("127.0.0.1", 0), Sink)
    port.send(server.server_port)
    server.serve_forever()


def item(n: int) -> dict[str, object]:
    return {
        "sku": f"A-{100 + n}",
        "available": True,
        "quantity": n,
        "warehouse": "DEN-2",
        "updated_at": "2026-07-20T03:12:07Z",
    }


def page(length: int) -> dict[str, object]:
    return {"items": [item(n) for n in range(length)], "next": None}


def microseconds(calls: int, work: Callable[[str], object]) -> tuple[float, float]:
    thread, process = thread_time(), process_time()
    for _ in range(calls):
        work("A-104")
    thread = thread_time() - thread
    if not shapewatch.flush(60) or shapewatch.dropped():
        raise SystemExit("calls were lost, so the figures would be too low")
    return thread * 1e6 / calls, (process_time() - process) * 1e6 / calls


def measure(result: object, target: float) -> None:
    size = len(json.dumps(result, separators=(",", ":")))
    calls = 800_000 // (size + 200)
    watched = shapewatch.watch("bench")(lambda sku: result)
    rounds = [
        (microseconds(calls, lambda sku: json.dumps(result))[0], *microseconds(calls, watched))
        for _ in range(ROUNDS)
    ]
    dumps, caller, total = map(median, zip(*rounds, strict=True))
    print(f"{size:6} {dumps:13.2f} {caller:9.2f} {total:14.2f} {caller / dumps:6.2f} {target:7}")


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    shapewatch.configure(url=f"http://127.0.0.1:{ours.recv()}")
    print(" bytes json.dumps µs  watch µs  with delivery  ratio  target")
    measure(item(4), 3)
    measure(page(30), 1)
    measure(page(640), 1)
