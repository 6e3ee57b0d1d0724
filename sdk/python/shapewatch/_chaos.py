"""Asks the daemon what is to happen to a call. Only a process that opted in ever gets here.

The daemon picks the fault and edits the response. This module only acts its answers out.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import CoroutineType
from typing import Any

import orjson

from . import _daemon, _encode, _settings
from ._imitate import imitate
from ._record import Call, emit
from ._sender import sender

ASK_TIMEOUT = 2.0


class ChaosError(Exception):
    """A failure that a chaos scenario ordered."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None):
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class ChaosTimeout(ChaosError, TimeoutError):
    pass


class ChaosReset(ChaosError, ConnectionResetError):
    pass


_ERRORS = {"timeout": ChaosTimeout, "connection": ChaosReset}


def run(call: Call, function: Callable[[], Any]) -> Any:
    """Records and returns, or raises, what the caller gets."""
    dialogue = _Dialogue(call)
    time.sleep(dialogue.before())
    if dialogue.proceeds():
        try:
            dialogue.result = function()
        except Exception as error:
            dialogue.error = error
        if isinstance(dialogue.result, CoroutineType):
            return _resume(dialogue, lambda: dialogue.result)
        time.sleep(dialogue.after())
    return dialogue.end()


async def run_async(call: Call, function: Callable[[], Awaitable[Any]]) -> Any:
    dialogue = _Dialogue(call)
    await _ask_and_wait(dialogue.before)
    return await _resume(dialogue, function) if dialogue.proceeds() else dialogue.end()


async def _resume(dialogue: "_Dialogue", function: Callable[[], Awaitable[Any]]) -> Any:
    try:
        dialogue.result = await function()
    except Exception as error:
        dialogue.error = error
    await _ask_and_wait(dialogue.after)
    return dialogue.end()


async def _ask_and_wait(ask: Callable[[], float]) -> None:
    # Here, since it takes longer to import than all of this package.
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        # Another kind of event loop, such as Trio's.
        time.sleep(ask())
    else:
        await asyncio.sleep(await asyncio.to_thread(ask))


def report_refusal(tool: str) -> None:
    """Says that `require` refused a response. A framework may catch the error and tell nobody."""
    if _settings.current().chaos:
        with suppress(Exception):
            _post({"tool": tool, "refused": True})


def _post(question: dict[str, object]) -> tuple[int, bytes]:
    settings = _settings.current()
    return _daemon.post(
        settings.chaos_url or settings.url,
        "/v1/chaos/calls",
        _encode.dumps(question),
        {"Content-Type": "application/json"},
        ASK_TIMEOUT,
    )


class _Dialogue:
    """One question before the function, and one after it if the daemon wants to see its result."""

    def __init__(self, call: Call) -> None:
        self.result: Any = None
        self.error: Exception | None = None
        self._call = call
        self._answer: dict[str, Any] = {}
        self._injected = False
        self._started = time.perf_counter()

    def before(self) -> float:
        """Returns the seconds to wait."""
        return self._ask({})

    def proceeds(self) -> bool:
        return self._answer.get("action") not in ("return", "raise")

    def after(self) -> float:
        ticket = self._answer.get("ticket")
        if ticket is None:
            return 0
        try:
            outcome = {"error": "failed"} if self.error else _outcome(self.result)
        except Exception:
            # A stream, or no JSON value: there is nothing to edit.
            return 0
        return self._ask({"ticket": ticket, **outcome})

    def end(self) -> Any:
        tool, request, _ = self._call
        call = tool, request, {"injected": True} if self._injected else None
        latency_ms = (time.perf_counter() - self._started) * 1000
        try:
            result = self._act()
        except Exception as error:
            emit(call, None, error, latency_ms)
            raise
        emit(call, result, None, latency_ms)
        return result

    def _act(self) -> Any:
        match self._answer:
            case {"action": "return", "text": str(text)}:
                return imitate(self.result, text, bool(self._answer.get("json")))
            case {"action": "raise", "error": dict(said)}:
                error = _ERRORS.get(said["kind"], ChaosError)
                raise error(said["message"], said.get("status"), said.get("retry_after"))
        if self.error:
            raise self.error
        return self.result

    def _ask(self, more: dict[str, object]) -> float:
        settings = _settings.current()
        tool, (request, _), _ = self._call
        about = {"tool": tool, "env": settings.env, "request": request}
        question = {name: value for name, value in about.items() if value is not None} | more
        self._answer = {}
        try:
            status, answer = _post(question)
            if status == 200:
                self._answer = dict(orjson.loads(answer))
                self._injected |= bool(self._answer.get("injected"))
                return float(self._answer.get("delay_ms", 0)) / 1000
            reason = f"HTTP {status}"
        except Exception as error:
            reason = type(error).__name__
        sender.warn(f"chaos is on, but asking for a fault failed, so none was injected: {reason}")
        return 0


def _outcome(result: object) -> dict[str, object]:
    field, value, status = _encode.unwrap(result)
    if status is not None and status >= 300:
        return {"error": "failed"}
    value = orjson.loads(_encode.dumps(value))
    # Such types are rebuilt from a real result, so a recording cannot stand in for the function.
    return {field: value} if value == result else {"typed": True, field: value}
