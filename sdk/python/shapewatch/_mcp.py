"""Carries what an MCP client session receives to the daemon, before the client validates it."""

import functools
from time import perf_counter
from typing import Any, TypeVar

from ._record import Call, emit, is_failure
from ._request import UNKNOWN, identify

Session = TypeVar("Session")

MAX_TASKS = 4096


def watch_mcp(session: Session, *, prefix: str = "") -> Session:
    """Watches a `ClientSession`, or a connected `Client`, and returns it.

    Each MCP tool is a tool of the same name, after `prefix`.
    """
    target: Any = getattr(session, "session", session)
    send = getattr(target.send_request, "_shapewatch_original", target.send_request)
    listener = _Listener(target, prefix)

    @functools.wraps(send)
    async def send_request(request: Any, *args: Any, **kwargs: Any) -> Any:
        # Version 1 of the library wraps each request in a root model.
        message = getattr(request, "root", request)
        if message.method != "tools/call":
            result = await send(request, *args, **kwargs)
            listener.hear(message.method, message.params, result)
            return result
        call = prefix + message.params.name, identify(message.params.arguments or {}), None
        started = perf_counter()
        try:
            result = await send(request, *args, **kwargs)
        except BaseException as error:
            if is_failure(error):
                emit(call, None, error, (perf_counter() - started) * 1000)
            raise
        listener.answered(call, started, result)
        return result

    target.send_request = send_request
    target.send_request._shapewatch_original = send
    return session


class _Listener:
    """Remembers what takes several requests: tasks, and the pages of a listing."""

    def __init__(self, session: Any, prefix: str) -> None:
        self.session, self.prefix = session, prefix
        self.tasks: dict[str, tuple[Call, float]] = {}
        self.greeting: object = None
        self.pages: tuple[str | None, list[object]] = None, []

    def answered(self, call: Call, started: float, result: object) -> None:
        if task := _field(_field(result, "task") or result, "taskId", "task_id"):
            if len(self.tasks) >= MAX_TASKS:
                del self.tasks[next(iter(self.tasks))]
            self.tasks[task] = call, started
            return
        # An error's text stays here, since it may quote arguments.
        failed = "failed" if result is None or _field(result, "isError", "is_error") else None
        emit(call, result, failed, (perf_counter() - started) * 1000, "mcp_result")

    def hear(self, method: str, params: object, result: object) -> None:
        if method == "initialize":
            self.greeting = result
        elif method == "tools/list":
            self._listed(_field(params, "cursor"), result)
        elif method in ("tasks/get", "tasks/result"):
            outcome = result if method == "tasks/result" else _field(result, "result")
            if (outcome is not None or _field(result, "status") == "failed") and (
                asked := self.tasks.pop(_field(params, "taskId", "task_id"), None)
            ):
                self.answered(*asked, outcome)

    def _listed(self, cursor: str | None, page: object) -> None:
        awaited, before = self.pages if cursor is not None else (None, [])
        if cursor != awaited:
            return
        tools = [*before, *(_field(page, "tools") or ())]
        following = _field(page, "nextCursor", "next_cursor")
        self.pages = (None, []) if following is None else (following, tools)
        about = self.greeting or self.session
        server = _field(about, "serverInfo", "server_info")
        name = _field(server, "name")
        # Without either, two servers would be taken for one that keeps changing its tools.
        if following is None and (name or self.prefix):
            declared = {
                "prefix": self.prefix,
                "version": _field(server, "version"),
                "instructions": (_field(about, "instructions") or "") if server else None,
                "tools": tools,
            }
            call = self.prefix + (name or "MCP server"), UNKNOWN, None
            emit(call, declared, None, None, "mcp_server")


def _field(holder: object, *spellings: str) -> Any:
    """Versions of the library spell fields differently, and leave some parts as dictionaries."""
    for name in spellings:
        value = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
        if value is not None:
            return value
    return None
