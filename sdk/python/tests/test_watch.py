import asyncio
import datetime
import inspect
import pickle
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace

import attrs
import pytest
import shapewatch
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel
from shapewatch import ContractError, watch


@dataclass
class Stock:
    sku: str
    price: Decimal


class Model(BaseModel):
    sku: str
    available: bool = False


@attrs.define
class Slotted:
    sku: str


class Client:
    def __init__(self):
        self.api_key = "secret"


class Repository:
    """Like many a client library's result: its data is private, and its client is not."""

    def __init__(self):
        self._raw = {"name": "a"}
        self.client = Client()


def test_the_result_is_recorded_before_the_caller_changes_it(server):
    original = {"sku": "A-104", "tags": []}

    @watch("lookup")
    def lookup(sku: str, depth: int = 1) -> dict:
        """Finds an item."""
        return original

    assert lookup("A-104") is original
    original["tags"].append("late")
    (call,) = server.calls()
    assert call["body"] == {"sku": "A-104", "tags": []}
    assert list(call) == ["tool", "at", "latency_ms", "request", "request_kind", "body"]
    assert str(inspect.signature(lookup)) == "(sku: str, depth: int = 1) -> dict"
    assert (lookup.__name__, lookup.__doc__) == ("lookup", "Finds an item.")


def test_async_functions_and_functions_that_return_coroutines(server):
    async def fetch():
        return [1]

    assert inspect.iscoroutinefunction(watch()(fetch))
    assert asyncio.run(watch()(fetch)()) == [1]
    assert asyncio.run(watch("indirect")(lambda: fetch())()) == [1]
    assert [(it["tool"], it["body"]) for it in server.calls()] == [
        ("fetch", [1]),
        ("indirect", [1]),
    ]


def test_the_decorator_needs_no_parentheses(server):
    @watch
    def lookup(sku):
        return {"sku": sku}

    assert lookup("A") == {"sku": "A"}
    assert [(it["tool"], it["body"]) for it in server.calls()] == [("lookup", {"sku": "A"})]


def test_exceptions_pass_through_and_only_their_class_is_sent(server):
    error = KeyError("secret")

    def fail():
        raise error

    async def fail_later():
        fail()

    for call in (watch()(fail), lambda: asyncio.run(watch()(fail_later)())):
        with pytest.raises(KeyError) as raised:
            call()
        assert raised.value is error
    assert [call["error"] for call in server.calls()] == ["KeyError", "KeyError"]


def test_a_call_that_its_caller_gives_up_on_has_failed(server):
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(watch("hangs")(asyncio.Event().wait)(), 0.05))
    assert [call["error"] for call in server.calls()] == ["CancelledError"]


@pytest.mark.parametrize(
    ("result", "field", "sent"),
    [
        (Stock("A", Decimal("1.5")), "body", {"sku": "A", "price": 1.5}),
        (Model(sku="A"), "body", {"sku": "A"}),
        ([Slotted("A"), datetime.timedelta(0)], "body", [{"sku": "A"}, "0:00:00"]),
        ([namedtuple("Row", "id")(1), (2,), {3}], "body", [{"id": 1}, [2], [3]]),
        (MappingProxyType({1: SimpleNamespace(a=1, _b=2)}), "body", {"1": {"a": 1}}),
        ({"nan": float("nan"), "line": "a\nb"}, "body", {"nan": None, "line": "a\nb"}),
        ([2**70, datetime.date(2026, 7, 20), "\ud83d"], "body", [2**70, "2026-07-20", "?"]),
        (None, "body", None),
        ('{\n  "a": NaN', "text", '{\n  "a": NaN'),
        (b'\xef\xbb\xbf{"a":\r\n1}', "text", '{"a":\r\n1}'),
        (b'{"a":"caf\xe9"}', "text", '{"a":"caf\ufffd"}'),
        (b"\x89PNG\r\n", "text", "binary"),
    ],
)
def test_each_kind_of_result_makes_one_valid_line(server, result, field, sent):
    assert watch("tool")(lambda: result)() is result
    shapewatch.record("neighbour", {})
    call, neighbour = server.calls()
    assert (call[field], neighbour["tool"]) == (sent, "neighbour")


def test_what_cannot_be_recorded_is_counted_and_left_alone(server):
    cycle = []
    cycle.append(cycle)
    rows = iter([1, 2])
    before = shapewatch.dropped()
    for result in (cycle, rows, "x" * (9 << 20)):
        assert watch("tool")(lambda it: it)(result) is result
    assert (shapewatch.dropped() - before, list(rows), server.calls()) == (3, [1, 2], [])


@pytest.mark.parametrize(
    "result", [Repository(), object(), {"repos": [Repository()]}, [2**70, Stock("A", Client())]]
)
def test_an_object_that_is_not_plain_data_is_dropped_and_never_sent(server, result):
    before = shapewatch.dropped()
    assert watch("tool")(lambda: result)() is result
    assert (shapewatch.dropped() - before, server.calls()) == (1, [])


def test_such_an_object_is_named_once_and_can_still_be_required_of(server):
    script = """
        class Repository:
            def __init__(self): self.stars = 3
        for _ in range(3):
            shapewatch.watch("repo", require={"stars": int})(lambda: Repository())()
    """
    (warning,) = server.run(script).stderr.splitlines()
    assert "repo returned a Repository, which is not plain data" in warning


def test_requests_are_told_apart_by_arguments_and_kinds_by_their_names(server):
    class Client:
        @watch("search")
        def search(self, query, fields=None, connection=None):
            return {}

    Client().search("secret", connection=object())
    Client().search(connection=object(), fields=None, query="secret")
    Client().search("other", connection=object())
    Client().search("secret", ["sku"], object())
    first, same, other, wider = ((it["request"], it["request_kind"]) for it in server.calls())
    assert first == same
    assert other[0] != first[0] and other[1] == first[1]
    assert wider[1] != first[1]
    assert b"secret" not in b"".join(server.stored.values())


def test_record_takes_labels_and_the_current_trace(server):
    with TracerProvider().get_tracer("test").start_as_current_span("turn") as span:
        shapewatch.record(
            "tool", b"{}", status=200, latency_ms=3, env="staging", arguments={"a": 1}
        )
    shapewatch.record("tool", error="secret")
    traced, failed = server.calls()
    assert traced["trace_id"] == f"{span.get_span_context().trace_id:032x}"
    assert (traced["status"], traced["latency_ms"], traced["env"]) == (200, 3, "staging")
    assert "request" in traced and list(traced)[-1] == "text"
    assert failed == {"tool": "tool", "at": failed["at"], "error": "failed"}


STOCK = {"available": bool, "quantity": int}


@pytest.mark.parametrize(
    ("require", "result", "message"),
    [
        (STOCK, {"quantity": 1}, "$.available is missing, expected bool"),
        (STOCK, b'{"available": "no", "quantity": 1}', "$.available is str, expected bool"),
        (STOCK, {"available": True, "quantity": True}, "$.quantity is bool, expected int"),
        (STOCK, "<html>", "$ is not JSON, expected dict"),
        (STOCK, None, "$ is None, expected dict"),
        ({"available": bool}, Model(sku="A"), "$.available is missing, expected bool"),
        ({"a": [{"b": float}]}, {"a": [{"b": 1}, {}]}, "$.a[1].b is missing, expected float"),
        ({"a": list[str | None]}, {"a": [None, 1]}, "$.a[1] is int, expected str or None"),
    ],
)
def test_require_records_and_then_raises(server, require, result, message):
    with pytest.raises(ContractError) as raised:
        watch("stock", require=require)(lambda: result)()
    assert str(pickle.loads(pickle.dumps(raised.value))) == f"stock: {message}"
    assert ["error" in call for call in server.calls()] == [False]


def test_require_passes_a_good_response_and_holds_with_recording_off(server):
    good = {"available": False, "quantity": 0, "extra": 1}
    assert watch("stock", require=STOCK)(lambda: good)() is good
    script = """
        try: shapewatch.watch("off", require={"a": int})(dict)()
        except shapewatch.ContractError as error: print(error.problems[0].path)
    """
    assert server.run(script, SHAPEWATCH_DISABLED="1").stdout == "$.a\n"
    assert [call["tool"] for call in server.calls()] == ["stock"]


def test_misuse_is_named_when_the_function_is_defined():
    with pytest.raises(TypeError, match="name of a tool"):
        watch(7)
    with pytest.raises(TypeError, match="require cannot check 'bool'"):
        watch("tool", require={"a": "bool"})(len)
