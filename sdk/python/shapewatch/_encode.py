"""Turns the data that a tool returns into JSON or text, without changing or consuming it."""

import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, MappingView, Set
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import orjson


class Unreadable(Exception):
    """The result is no data, or reading it would take it away from the caller."""


def unwrap(result: Any) -> tuple[str, Any, int | None]:
    """The observation's field for a result ("body" or "text"), its value, and any HTTP status."""
    if type(result) is dict or type(result) is list:
        return "body", result, None
    if isinstance(result, str):
        return "text", result, None
    if isinstance(result, bytes | bytearray | memoryview):
        return "text", _text(bytes(result)), None
    if (status := http_status(result)) is not None:
        content = content_of(result)
        if content is None and 200 <= status < 300:
            raise Unreadable("a streamed response that has not been read")
        return "text", _text(content or b""), status
    if isinstance(result, Iterator | AsyncIterator):
        raise Unreadable("an iterator or a stream")
    return "body", result, None


def content_of(response: object) -> bytes | None:
    """What an HTTP response has already read. Its public accessors would drain a stream."""
    name = content_field(response)
    return vars(response)[name] if name else None


def content_field(response: object) -> str | None:
    state = getattr(response, "__dict__", {})
    names = ("_content", "_body", "content", "body")
    return next((name for name in names if isinstance(state.get(name), bytes)), None)


def dumps(value: object, convert: Callable[[Any], Any] | None = None) -> bytes:
    """One line of valid JSON. NaN and the infinities become null."""
    convert = convert or _plain
    try:
        return _fast(value, convert)
    except orjson.JSONEncodeError:
        # Only the standard library takes integers past 64 bits, and halves of surrogate pairs.
        text = json.dumps(
            value,
            default=lambda part: orjson.loads(_fast(part, convert)),
            ensure_ascii=False,
            allow_nan=False,
        )
        return text.encode(errors="replace") + b"\n"


def _fast(value: object, convert: Callable[[Any], Any]) -> bytes:
    try:
        return orjson.dumps(value, convert, orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        if isinstance(error.__cause__, Unreadable):
            raise error.__cause__ from None
        raise


def http_status(result: Any) -> int | None:
    if not (hasattr(result, "headers") and (hasattr(result, "json") or hasattr(result, "read"))):
        return None
    if hasattr(type(result), "model_dump"):
        return None
    status = getattr(result, "status_code", None) or getattr(result, "status", None)
    return status if isinstance(status, int) else None


def _text(content: bytes) -> str:
    try:
        return content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        # JSON in a legacy charset keeps its shape. Of an image, it is enough that it is not JSON.
        is_json = content.lstrip().startswith((b"{", b"["))
        return content.decode(errors="replace") if is_json else "binary"


def _plain(value: Any) -> Any:
    kind = type(value)
    if hasattr(kind, "model_dump"):
        # A field that a default filled in was missing from the response, and must look it.
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    if hasattr(kind, "__fields_set__"):
        return value.dict(by_alias=True, exclude_unset=True)
    for method in ("_asdict", "to_dict", "tolist"):
        if hasattr(kind, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | Set | deque | MappingView):
        return list(value)  # type: ignore[arg-type]
    if isinstance(value, Decimal | Real):
        return float(value)
    if isinstance(value, bytes | bytearray):
        return _text(bytes(value))
    if isinstance(value, PurePath | date | time | timedelta) or kind.__module__ == "ipaddress":
        return str(value)
    if kind is SimpleNamespace:
        return _public(vars(value))
    if fields := getattr(kind, "__attrs_attrs__", None):
        return _public({field.name: getattr(value, field.name) for field in fields})
    if names := getattr(kind, "__struct_fields__", None):
        return _public({name: getattr(value, name) for name in names})
    # The attributes of any other object may hold a client's secrets, or hide the response.
    raise Unreadable(f"a {kind.__name__}, which is not plain data: return a dict or a dataclass")


def any_object(value: Any) -> Any:
    """Also reads the attributes of what is not plain data. The result must stay in this process."""
    try:
        return _plain(value)
    except Unreadable:
        state = getattr(value, "__dict__", None)
        return _public(state) if state else type(value).__name__


def _public(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in fields.items() if not name.startswith("_")}
