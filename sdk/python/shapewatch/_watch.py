"""The decorator."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter
from types import CoroutineType
from typing import Any, ParamSpec, TypeVar, cast, overload

from . import _chaos, _settings
from ._contract import Contract
from ._record import Call, emit, is_failure
from ._request import identify

P = ParamSpec("P")
R = TypeVar("R")

# Parameters that say who is asking, not what is asked: by name, or by a type that frameworks use.
_CALLER_NAMES = ("self", "cls", "ctx")
_CALLER_TYPES = re.compile(
    r"\b((Run|Tool)?Context(Wrapper)?|RunnableConfig|ToolRuntime|Injected\w+)\b"
)


@overload
def watch(
    tool: str | None = None, *, require: Mapping[str, object] | list[Any] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
@overload
def watch(tool: Callable[P, R], /) -> Callable[P, R]: ...
def watch(tool: Any = None, *, require: object = None) -> Any:
    """Records what a function returns, before its caller can change it.

    `tool` defaults to the function's name. With `require`, a response that lacks one of those
    fields, or has it with another type, is recorded and then raises `ContractError`.
    """
    if tool is not None and not isinstance(tool, str):
        if not hasattr(tool, "__name__"):
            raise TypeError('watch takes the name of a tool: write @watch("name") on its function')
        return watch(tool.__name__, require=cast(Any, require))(tool)

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        if not callable(function) or hasattr(function, "args_schema"):
            raise TypeError("put @watch directly on the function, below the framework's decorator")
        watched = _Watched(tool or function.__name__, function, require)
        is_async = inspect.iscoroutinefunction(function)
        wrapper = watched.async_wrapper() if is_async else watched.sync_wrapper()
        return cast(Callable[P, R], functools.wraps(function)(wrapper))

    return decorate


class _Watched:
    def __init__(self, tool: str, function: Callable[..., Any], require: object) -> None:
        self._tool = tool
        self._function = function
        self._contract = None if require is None else Contract(tool, require)
        # Another decorator's plain wrapper may hide an async function.
        self._returns_coroutines = inspect.iscoroutinefunction(inspect.unwrap(function))
        self._positional, self._ignored = _parameters(function)

    def sync_wrapper(self) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            call, started = self._call(args, kwargs), perf_counter()
            if _settings.current().chaos and not self._returns_coroutines:
                return self._checked(_chaos.run(call, lambda: self._function(*args, **kwargs)))
            try:
                result = self._function(*args, **kwargs)
            except Exception as error:
                emit(call, None, error, (perf_counter() - started) * 1000)
                raise
            if type(result) is CoroutineType:
                return self._awaited(call, lambda: result)
            emit(call, result, None, (perf_counter() - started) * 1000)
            return self._checked(result)

        return wrapper

    def async_wrapper(self) -> Callable[..., Any]:
        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            call = self._call(args, kwargs)
            return await self._awaited(call, lambda: self._function(*args, **kwargs))

        return wrapper

    async def _awaited(self, call: Call, start: Callable[[], Awaitable[Any]]) -> Any:
        if _settings.current().chaos:
            return self._checked(await _chaos.run_async(call, start))
        started = perf_counter()
        try:
            result = await start()
        except BaseException as error:
            if is_failure(error):
                emit(call, None, error, (perf_counter() - started) * 1000)
            raise
        emit(call, result, None, (perf_counter() - started) * 1000)
        return self._checked(result)

    def _checked(self, result: Any) -> Any:
        if self._contract:
            if type(result) is CoroutineType:
                return self._checked_later(result)
            self._contract.check(result)
        return result

    async def _checked_later(self, result: Awaitable[Any]) -> Any:
        return self._checked(await result)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        arguments = kwargs.copy()
        names = self._positional
        for index, value in enumerate(args):
            arguments[names[index] if index < len(names) else str(index)] = value
        for name in self._ignored:
            arguments.pop(name, None)
        return self._tool, identify(arguments), None


def _parameters(function: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The names that positional arguments get, and those to leave out of a request's hash."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return [], []
    positional = [name for name, it in parameters.items() if it.kind < it.VAR_POSITIONAL]
    ignored = [
        name
        for name, it in parameters.items()
        if name in _CALLER_NAMES or _CALLER_TYPES.search(str(it.annotation))
    ]
    return positional, ignored
