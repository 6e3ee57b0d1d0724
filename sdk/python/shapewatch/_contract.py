"""Fails closed: checks the fields that a caller requires, in the caller's own process."""

import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Union, get_args, get_origin

import orjson

from . import _chaos, _encode

MAX_PROBLEMS = 20
_SCALARS = (bool, int, float, str, list, dict, type(None), object)


@dataclass(frozen=True)
class Problem:
    path: str
    expected: str
    found: str
    """A type's name, or "missing". Never a value."""

    def __str__(self) -> str:
        return f"{self.path} is {self.found}, expected {self.expected}"


class ContractError(Exception):
    """A response lacks a required field, or has it with another type."""

    def __init__(self, tool: str, problems: list[Problem]) -> None:
        super().__init__(tool, problems)
        self.tool = tool
        self.problems = problems

    def __str__(self) -> str:
        return f"{self.tool}: {'; '.join(map(str, self.problems))}"


@dataclass(frozen=True)
class _Rule:
    """One allowed type, with the rules for what it holds. A list of rules is a choice."""

    kind: type
    fields: Mapping[str, "list[_Rule]"] | None = None
    items: "list[_Rule] | None" = None

    def admits(self, value: object) -> bool:
        # `bool` is an `int` to Python, but not to JSON; and JSON writes a whole float as it likes.
        found = type(value)
        return self.kind in (found, object) or (self.kind is float and found is int)


class Contract:
    def __init__(self, tool: str, require: object) -> None:
        self._tool = tool
        self._rules = _compile(require)

    def check(self, result: object) -> None:
        try:
            field, value, status = _encode.unwrap(result)
            if status is not None and status >= 300:
                raise _encode.Unreadable(f"an HTTP {status} response")
            text = value if field == "text" else _encode.dumps(value, _encode.any_object)
            document = orjson.loads(text)
        except _encode.Unreadable as what:
            problems = [Problem("$", _wording(self._rules), str(what))]
        except (ValueError, TypeError, RecursionError):
            problems = [Problem("$", _wording(self._rules), "not JSON")]
        else:
            problems = list(islice(_problems("$", document, self._rules), MAX_PROBLEMS))
        if problems:
            _chaos.report_refusal(self._tool)
            raise ContractError(self._tool, problems)


def _compile(spec: Any) -> list[_Rule]:
    origin = get_origin(spec)
    if isinstance(spec, Mapping):
        return [_Rule(dict, fields={name: _compile(inner) for name, inner in spec.items()})]
    if origin is list or (isinstance(spec, list) and len(spec) == 1):
        return [_Rule(list, items=_compile((get_args(spec) or spec)[0]))]
    if origin in (Union, types.UnionType) or isinstance(spec, tuple):
        return [rule for choice in get_args(spec) or spec for rule in _compile(choice)]
    kind = type(None) if spec is None else object if spec is Any else spec
    if kind not in _SCALARS:
        raise TypeError(
            f"require cannot check {spec!r}: use bool, int, float, str, list, dict, None or "
            "object, a union of them, a dict of fields, or a list of one element type"
        )
    return [_Rule(kind)]


def _problems(path: str, value: Any, rules: list[_Rule]) -> Iterator[Problem]:
    outcomes = [list(_inside(path, value, rule)) for rule in rules if rule.admits(value)]
    if outcomes:
        yield from min(outcomes, key=len)
    else:
        yield Problem(path, _wording(rules), _name(type(value)))


def _inside(path: str, value: Any, rule: _Rule) -> Iterator[Problem]:
    for name, rules in (rule.fields or {}).items():
        if name in value:
            yield from _problems(f"{path}.{name}", value[name], rules)
        else:
            yield Problem(f"{path}.{name}", _wording(rules), "missing")
    if rule.items:
        for index, item in enumerate(value):
            yield from _problems(f"{path}[{index}]", item, rule.items)


def _wording(rules: list[_Rule]) -> str:
    return " or ".join(_name(rule.kind) for rule in rules)


def _name(kind: type) -> str:
    return "None" if kind is type(None) else "any value" if kind is object else kind.__name__
