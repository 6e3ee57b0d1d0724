"""Hashes a call's arguments and their names, so that the arguments never leave the process."""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import orjson

# An observation's `request` and `request_kind`.
Request = tuple[str | None, str | None]
UNKNOWN: Request = (None, None)

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS


def identify(arguments: Mapping[str, Any], kind: tuple[Hashable, ...] = ()) -> Request:
    """`kind` is whatever, beside the argument names, decides which response is asked for."""
    try:
        # Agent frameworks pass None for each argument that the model left out.
        given = {name: value for name, value in arguments.items() if value is not None}
        text = orjson.dumps(given, _opaque, _OPTIONS)
        return blake2b(text, digest_size=8).hexdigest(), _kind(*given, *kind)
    except Exception:
        return UNKNOWN


@lru_cache(maxsize=1024)
def _kind(*names: Hashable) -> str:
    return blake2b(repr(sorted(map(str, names))).encode(), digest_size=8).hexdigest()


def _opaque(value: Any) -> Any:
    if hasattr(type(value), "model_dump"):
        return vars(value)
    if isinstance(value, bytes):
        return blake2b(value).hexdigest()
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    # Clients and connections have no text of their own, and are not part of the question.
    kind: Any = type(value)
    return kind.__name__ if kind.__str__ is object.__str__ else str(value)
