"""Queues finished lines, and delivers them in batches from one background thread.

Callers only ever append under a lock that is never held across I/O.
"""

import atexit
import logging
import os
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field

import orjson

from . import _daemon, _settings

BATCH_BYTES = 1 << 20
LINGER = 0.25
REQUEST_TIMEOUT = 10.0
EXIT_TIMEOUT = 2.0
FIRST_BACKOFF, LONGEST_BACKOFF = 0.05, 10.0
# The daemon forgets an Idempotency-Key after an hour, and would count a later retry twice.
RETRY_FOR = 30 * 60.0
FLUSH_ATTEMPTS = 4
QUIET_FOR = 3600.0

log = logging.getLogger("shapewatch")


@dataclass(slots=True)
class Batch:
    lines: bytearray = field(default_factory=bytearray)
    calls: int = 0
    # Once it has been tried, a batch never changes: the key stands for exactly this content.
    key: str | None = None
    reports_dropped: int = 0
    expires: float = 0.0


class Sender:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Starts empty. A forked child has no thread, and its parent delivers what was queued."""
        # Re-entrant, since a signal handler or a finalizer may call a watched function.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._batches: deque[Batch] = deque()
        self._bytes = 0
        self._started = self._exited = False
        self._queued = self._settled = self._failures = 0
        self._flushes = 0
        self._backoff = self._retry_at = 0.0
        self._warned_at = -QUIET_FOR
        self._unreported = 0
        self.dropped = 0

    def add(self, line: bytes, limit: int) -> None:
        size = len(line)
        with self._lock:
            fits = self._bytes + size <= limit
            if fits:
                batch = self._batches[-1] if self._batches else None
                if batch is None or batch.key or len(batch.lines) + size > BATCH_BYTES:
                    batch = self._open_batch()
                batch.lines += line
                batch.calls += 1
                self._bytes += size
                self._queued += 1
        if not fits:
            self.drop(f"the queue of {limit} bytes is full")

    def drop(self, reason: str, calls: int = 1) -> None:
        with self._lock:
            self.dropped += calls
            self._unreported += calls
        self.warn(f"dropped {calls} call(s): {reason}")

    def flush(self, timeout: float) -> bool:
        with self._lock:
            goal, dropped = self._queued, self.dropped
            give_up = self._failures + FLUSH_ATTEMPTS
            self._backoff = self._retry_at = 0.0
            self._flushes += 1
            self._changed.notify_all()
            try:
                self._changed.wait_for(
                    lambda: self._settled >= goal or self._failures >= give_up, timeout
                )
            finally:
                self._flushes -= 1
            return self._settled >= goal and self.dropped == dropped

    def flush_at_exit(self) -> None:
        if self._started and not self._exited:
            self._exited = True
            self.flush(EXIT_TIMEOUT)
            if lost := self._queued - self._settled:
                self.warn(f"dropped {lost} call(s): the daemon did not take them before exit")

    def _open_batch(self) -> Batch:
        if not self._started:
            threading.Thread(target=self._run, name="shapewatch", daemon=True).start()
            self._started = True
            # Children of `multiprocessing` leave through os._exit, which skips `atexit`.
            if util := sys.modules.get("multiprocessing.util"):
                util.Finalize(None, self.flush_at_exit, exitpriority=0)
        self._batches.append(batch := Batch())
        self._changed.notify_all()
        return batch

    def _run(self) -> None:
        while True:
            batch = self._next_batch()
            if time.time() > batch.expires:
                self._settle(batch, "the daemon did not take them in half an hour")
            else:
                self._deliver(batch)

    def _next_batch(self) -> Batch:
        with self._lock:
            self._changed.wait_for(lambda: self._batches)
            batch = self._batches[0]
            if batch.key is None:
                self._changed.wait_for(lambda: self._flushes or len(self._batches) > 1, LINGER)
                batch.key = os.urandom(16).hex()
                # The wall clock, because it also runs while the machine sleeps.
                batch.expires = time.time() + RETRY_FOR
                batch.reports_dropped, self._unreported = self._unreported, 0
            while (pause := self._retry_at - time.monotonic()) > 0:
                self._changed.wait(pause)
            return batch

    def _deliver(self, batch: Batch) -> None:
        headers = {"Content-Type": "application/x-ndjson", "Idempotency-Key": str(batch.key)}
        # The daemon compares this with its own clock, and corrects the times of the calls.
        headers["Shapewatch-Sent-At"] = str(time.time_ns() // 1_000_000)
        if batch.reports_dropped:
            headers["Shapewatch-Dropped"] = str(batch.reports_dropped)
        try:
            url = _settings.current().url
            status, answer = _daemon.post(url, "/v1/calls", batch.lines, headers, REQUEST_TIMEOUT)
        except Exception as error:
            # Other messages may quote a header, and so the token.
            self._retry_later(str(error) if isinstance(error, OSError) else type(error).__name__)
            return
        if status in (408, 429) or status >= 500:
            self._retry_later(f"HTTP {status}")
        elif status >= 300:
            self._settle(batch, f"the daemon answered HTTP {status} {_complaint(answer)}".strip())
        else:
            if complaint := _complaint(answer):
                self.warn(f"the daemon rejected a call: {complaint}")
            self._settle(batch, None)

    def _retry_later(self, reason: str) -> None:
        if self._backoff >= 1:
            self.warn(f"cannot reach the daemon, still trying: {reason}")
        with self._lock:
            self._failures += 1
            self._backoff = min(max(2 * self._backoff, FIRST_BACKOFF), LONGEST_BACKOFF)
            self._retry_at = time.monotonic() + self._backoff
            self._changed.notify_all()

    def _settle(self, batch: Batch, failure: str | None) -> None:
        if failure:
            self.drop(failure, batch.calls)
        with self._lock:
            if failure:
                self._unreported += batch.reports_dropped
            self._batches.popleft()
            self._bytes -= len(batch.lines)
            self._settled += batch.calls
            self._backoff = 0.0
            self._changed.notify_all()

    def warn(self, trouble: str) -> None:
        now = time.monotonic()
        if now - self._warned_at >= QUIET_FOR:
            self._warned_at = now
            log.warning("shapewatch: %s (no more warnings for an hour)", trouble)


def _complaint(answer: bytes) -> str:
    """The first error in the daemon's answer, if there is one."""
    try:
        report = orjson.loads(answer)
        return str(report.get("error") or report["rejected"][0]["error"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


sender = Sender()
atexit.register(sender.flush_at_exit)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=sender.reset)


def flush(timeout: float = 5.0) -> bool:
    """Waits until the daemon has stored every call recorded so far, and says whether it has.

    Gives up after `timeout` seconds or four failed attempts. The calls then stay queued.
    """
    return sender.flush(timeout)


def dropped() -> int:
    """How many calls this process has lost."""
    return sender.dropped
