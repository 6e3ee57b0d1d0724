"""Writes one call as a line for the daemon. Nothing here raises in the caller."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from . import _encode, _settings
from ._request import UNKNOWN, Request, identify
from ._sender import sender

MAX_LINE_BYTES = 8 << 20

# What is known of a call before its outcome: the tool, the request, and any further fields.
Call = tuple[str, Request, Mapping[str, object] | None]


def record(
    tool: str,
    response: object = None,
    *,
    error: BaseException | str | None = None,
    arguments: Mapping[str, Any] | None = None,
    status: int | None = None,
    latency_ms: float | None = None,
    env: str | None = None,
    agent: str | None = None,
    trace_id: str | None = None,
) -> None:
    """Records one response, as it is now, or with `error` one failed call."""
    given = {"status": status, "env": env, "agent": agent, "trace_id": trace_id}
    labels = {name: value for name, value in given.items() if value is not None}
    request = UNKNOWN if arguments is None else identify(arguments)
    emit((tool, request, labels), response, error, latency_ms)


def is_failure(error: BaseException) -> bool:
    """Also true of the cancellation that asyncio and Trio raise when a caller gives up waiting."""
    return isinstance(error, Exception) or type(error).__name__ in ("CancelledError", "Cancelled")


def emit(
    call: Call,
    result: object,
    error: BaseException | str | None,
    latency_ms: float | None,
    field: str | None = None,
) -> None:
    """With a `field`, the result is sent whole under that name."""
    settings = _settings.current()
    if not settings.enabled:
        return
    try:
        line = _line(call, result, error, latency_ms, field, settings)
        if len(line) > MAX_LINE_BYTES:
            sender.drop(f"{_named(call)} returned more than {MAX_LINE_BYTES} bytes")
        else:
            sender.add(line, settings.max_queue_bytes)
    except _encode.Unreadable as what:
        sender.drop(f"{_named(call)} returned {what}")
    except Exception as failure:
        sender.drop(f"a call of {_named(call)} was not recorded: {type(failure).__name__}")


def _line(
    call: Call,
    result: object,
    error: BaseException | str | None,
    latency_ms: float | None,
    field: str | None,
    settings: _settings.Settings,
) -> bytes:
    tool, request, labels = call
    line: dict[str, object] = {"tool": tool, "at": time.time_ns() // 1_000_000}
    if latency_ms is not None:
        line["latency_ms"] = latency_ms
    if request is not UNKNOWN:
        line["request"], line["request_kind"] = request
    if settings.env:
        line["env"] = settings.env
    if settings.agent:
        line["agent"] = settings.agent
    if trace_id := _trace_id():
        line["trace_id"] = trace_id
    value = result
    if error is not None:
        # Only the class, since messages quote values.
        field, value = "error", "failed" if isinstance(error, str) else type(error).__name__
    elif field is None:
        field, value, status = _encode.unwrap(result)
        if status is not None:
            line["status"] = status
    if labels:
        line.update(labels)
    # Last, so that the daemon knows the tool and can walk the response in place.
    line[field] = value
    return _encode.dumps(line)


def _named(call: Call) -> str:
    """A route's path may hold ids or secrets until the daemon has folded it."""
    tool, _, labels = call
    return tool.partition("/")[0] if labels and labels.get("route") else tool


def _trace_id() -> str | None:
    """Looks only if the application itself has loaded OpenTelemetry."""
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current_span and (trace_id := current_span().get_span_context().trace_id):
        return f"{trace_id:032x}"
    return None
