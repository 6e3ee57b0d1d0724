"""Records raw responses of requests, httpx and httpx2, before anything decodes them."""

import functools
import importlib
import importlib.util
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from time import perf_counter
from typing import Any, TypeVar, overload
from urllib.parse import parse_qsl, urlsplit

import orjson

from ._encode import content_of
from ._record import MAX_LINE_BYTES, Call, emit, is_failure
from ._request import Request, identify
from ._sender import sender

Client = TypeVar("Client")
Namer = Callable[[Any], str | None]

_CLIENTS = {
    "requests": ["Session"],
    "httpx": ["Client", "AsyncClient"],
    "httpx2": ["Client", "AsyncClient"],
}
MAX_PARSED_REQUEST = 64 << 10
_ENDING_HEADERS = ("sunset", "deprecation")

# requests sends each redirect through `send` again, and a client and its class may both be hooked.
_recording: ContextVar[bool] = ContextVar("shapewatch_recording", default=False)


@overload
def watch_http(*, tool: str | Namer | None = None, hosts: Iterable[str] = ("*",)) -> None: ...
@overload
def watch_http(
    client: Client, *, tool: str | Namer | None = None, hosts: Iterable[str] = ("*",)
) -> Client: ...
def watch_http(
    client: Any = None, *, tool: str | Namer | None = None, hosts: Iterable[str] = ("*",)
) -> Any:
    """Records the responses of one client, which is returned, or of every client in the process.

    Each route is a tool, unless `tool` is a name, or a function from the library's request to a
    name. `hosts` are glob patterns. A second call replaces the first one's options.
    """
    hook = _Hook(tool, (hosts,) if isinstance(hosts, str) else tuple(hosts))
    for owner in _installed_clients() if client is None else [client]:
        # Its own earlier hook is replaced. A hook of its class stays, and stands aside.
        send = getattr(vars(owner).get("send"), "_shapewatch_original", owner.send)
        owner.send = hook.around(send, owner)
    return client


def _installed_clients() -> Iterator[Any]:
    for library, classes in _CLIENTS.items():
        if importlib.util.find_spec(library):
            yield from (getattr(importlib.import_module(library), name) for name in classes)


@dataclass(frozen=True)
class _Hook:
    tool: str | Namer | None
    hosts: tuple[str, ...]

    def around(self, send: Any, owner: Any) -> Any:
        position = 1 if isinstance(owner, type) else 0

        def sync_send(*args: Any, **kwargs: Any) -> Any:
            with self._call(args[position:] or [kwargs.get("request")]) as responses:
                responses.append(send(*args, **kwargs))
            return responses[0]

        async def async_send(*args: Any, **kwargs: Any) -> Any:
            with self._call(args[position:] or [kwargs.get("request")]) as responses:
                responses.append(await send(*args, **kwargs))
            return responses[0]

        wrapper: Any = async_send if inspect.iscoroutinefunction(send) else sync_send
        functools.update_wrapper(wrapper, send)
        wrapper._shapewatch_original = send
        return wrapper

    @contextmanager
    def _call(self, requests: Any) -> Iterator[list[Any]]:
        responses: list[Any] = []
        call = None if _recording.get() else self._describe(requests[0])
        if call is None:
            yield responses
            return
        started, outer = perf_counter(), _recording.set(True)
        try:
            yield responses
        except BaseException as error:
            if is_failure(error):
                emit(call, None, error, (perf_counter() - started) * 1000)
            raise
        finally:
            _recording.reset(outer)
        (response,) = responses
        content, status = content_of(response), response.status_code
        if len(content or b"") > MAX_LINE_BYTES:
            sender.drop(f"an HTTP response had more than {MAX_LINE_BYTES} bytes")
        # A stream is its caller's to read. Redirects, "not modified" and ranges are no answers.
        elif status >= 400 or (content is not None and 200 <= status < 300 and status != 206):
            tool, request, labels = call
            said = {f"{name}_header": response.headers.get(name) for name in _ENDING_HEADERS}
            labels = {**(labels or {}), **{name: it for name, it in said.items() if it}}
            emit((tool, request, labels), response, None, (perf_counter() - started) * 1000)

    def _describe(self, request: Any) -> Call | None:
        try:
            if request.method in ("HEAD", "OPTIONS"):
                return None
            url = urlsplit(str(request.url))
            host = url.netloc.rpartition("@")[2]
            names = (host, url.hostname or "")
            if not any(fnmatchcase(name, pattern) for pattern in self.hosts for name in names):
                return None
            identity = _identify(request, url.path, url.query)
            if tool := self.tool(request) if callable(self.tool) else self.tool:
                return tool, identity, {}
            return f"{request.method} {host}{url.path}", identity, {"route": True}
        except Exception as failure:
            sender.drop(f"an HTTP call could not be named: {type(failure).__name__}")
            return None


def _identify(request: Any, path: str, query: str) -> Request:
    """A request's arguments are its path, its query parameters and the fields of its JSON body."""
    body = getattr(request, "body", None) or content_of(request) or None
    arguments: dict[str, Any] = {"/": f"{path}?{query}", "body": body}
    arguments |= {f"?{name}": True for name, _ in parse_qsl(query, keep_blank_values=True)}
    fields: Any = None
    if isinstance(body, bytes | str) and len(body) <= MAX_PARSED_REQUEST:
        with suppress(ValueError):
            fields = orjson.loads(body)
    if not isinstance(fields, dict):
        return identify(arguments)
    # GraphQL and JSON-RPC ask one route for different things, by these fields.
    kind = tuple(f"{name}={fields[name]}" for name in ("operationName", "method") if name in fields)
    return identify(fields | arguments | {"body": fields.get("body")}, kind)
