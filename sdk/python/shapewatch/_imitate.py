"""Gives an edited response the types of the real one, which its caller expects."""

import copy
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from . import _encode


def imitate(real: Any, text: str, is_json: bool) -> Any:
    if isinstance(real, str):
        return text
    if isinstance(real, bytes | bytearray | memoryview):
        return text.encode()
    if _encode.http_status(real) is not None:
        return _response(real, text.encode())
    return _rebuild(real, json.loads(text)) if is_json else text


def _response(real: Any, content: bytes) -> Any:
    response = object.__new__(type(real))
    # httpx keeps the text that it has decoded.
    vars(response).update({name: it for name, it in vars(real).items() if name != "_text"})
    vars(response)[_encode.content_field(real) or "_content"] = content
    return response


def _rebuild(real: Any, value: Any) -> Any:
    """`value` in the types of `real`. Parts that did not change are the real objects."""
    if _encode.dumps(real) == _encode.dumps(value):
        return real
    kind: Any = type(real)
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(json.dumps(value))
    if isinstance(value, list) and isinstance(real, list | tuple):
        return [_rebuild(old, new) for old, new in zip(real, value, strict=False)] + value[
            len(real) :
        ]
    if not isinstance(value, dict):
        return value
    if isinstance(real, Mapping):
        keys = {str(key): key for key in real}
        return {
            keys.get(name, name): _rebuild(real.get(keys.get(name)), new)
            for name, new in value.items()
        }
    known = {
        name: _rebuild(getattr(real, name), new)
        for name, new in value.items()
        if hasattr(real, name)
    }
    declares_fields = any(
        hasattr(kind, it) for it in ("_fields", "__attrs_attrs__", "__struct_fields__")
    )
    if dataclasses.is_dataclass(kind) or declares_fields:
        return kind(**known)
    if hasattr(real, "__dict__"):
        imitation = copy.copy(real)
        private = {name: item for name, item in vars(real).items() if name.startswith("_")}
        imitation.__dict__ = private | value | known
        return imitation
    return value
