"""Records the tool results of an MCP client session, before the client validates them."""

import functools
from time import perf_counter
from typing import Any, TypeVar

from ._record import emit
from ._request import identify

Session = TypeVar("Session")


def watch_mcp(session: Session, *, prefix: str = "") -> Session:
    """Watches a `ClientSession`, or a connected `Client`, and returns it.

    Each MCP tool is a tool of the same name, after `prefix`.
    """
    target: Any = getattr(session, "session", session)
    send = getattr(target.send_request, "_shapewatch_original", target.send_request)

    @functools.wraps(send)
    async def send_request(request: Any, *args: Any, **kwargs: Any) -> Any:
        # Version 1 of the library wraps each request in a root model.
        message = getattr(request, "root", request)
        if message.method != "tools/call":
            return await send(request, *args, **kwargs)
        call = prefix + message.params.name, identify(message.params.arguments or {}), None
        started = perf_counter()
        try:
            result = await send(request, *args, **kwargs)
        except Exception as error:
            emit(call, None, error, (perf_counter() - started) * 1000)
            raise
        # Without content, the server is asking for more input or has started a task.
        if hasattr(result, "content"):
            failed = "failed" if _field(result, "is_error", "isError") else None
            emit(call, _output(result), failed, (perf_counter() - started) * 1000)
        return result

    target.send_request = send_request
    target.send_request._shapewatch_original = send
    return session


def _output(result: Any) -> object:
    """The part of a result that the daemon's own MCP paths watch too."""
    structured = _field(result, "structured_content", "structuredContent")
    if structured is not None:
        return structured
    if len(result.content) == 1 and result.content[0].type == "text":
        return result.content[0].text
    return result.content


def _field(result: object, name: str, name_in_version_1: str) -> object:
    return getattr(result, name if hasattr(result, name) else name_in_version_1, None)
