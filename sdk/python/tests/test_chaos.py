import asyncio
import socket
import time
from dataclasses import dataclass
from decimal import Decimal

import httpx
import httpx2
import pytest
import requests
import shapewatch
from conftest import ITEM
from pydantic import BaseModel, ValidationError
from shapewatch import ChaosError, ContractError, watch

SHOW = {"action": "proceed", "ticket": "t"}


def edit(text, is_json=True):
    return {"action": "return", "injected": True, "text": text, "json": is_json}


def plainly(function, **options):
    return watch("tool", **options)(function)()


def awaited(function, **options):
    async def later():
        return function()

    return asyncio.run(watch("tool", **options)(later)())


@pytest.fixture(params=[plainly, awaited])
def under(request, server):
    def call(answers, function, **options):
        shapewatch.configure(chaos=True)
        server.answers += answers
        return request.param(function, **options)

    return call


@dataclass
class Stock:
    price: Decimal
    available: bool = False


class Model(BaseModel):
    sku: str


def test_a_hook_that_has_not_opted_in_never_asks(server):
    assert plainly(lambda: ITEM) is ITEM
    assert (server.asked, len(server.calls())) == ([], 1)


def test_without_a_fault_the_functions_own_outcome_stands_and_is_learned(server, under):
    assert under([SHOW, {"action": "proceed"}], lambda: ITEM) is ITEM
    with pytest.raises(ZeroDivisionError):
        under([SHOW, {"action": "proceed"}], lambda: 1 / 0)
    calls = server.calls()
    before = {"tool": "tool", "request": calls[0]["request"]}
    after = before | {"ticket": "t"}
    assert server.asked == [before, after | {"body": ITEM}, before, after | {"error": "failed"}]
    assert ["injected" in call for call in calls] == [False, False]


@pytest.mark.parametrize(
    ("real", "answer", "expected", "typed"),
    [
        (ITEM, edit('{"data":{"sku":"A"}}'), {"data": {"sku": "A"}}, None),
        (ITEM, edit("<html>", False), "<html>", None),
        ('{"a":1}', edit("{}"), "{}", None),
        (b'{"a":1}', edit("{}"), b"{}", True),
        (
            {1: [Stock(Decimal("1.1"), True)]},
            edit('{"1":[{"price":1.1}]}'),
            {1: [Stock(Decimal("1.1"))]},
            True,
        ),
        (Model(sku="A"), edit('{"sku":"B"}'), Model(sku="B"), True),
    ],
)
def test_an_edited_response_keeps_the_real_ones_types(server, under, real, answer, expected, typed):
    assert under([SHOW, answer], lambda: real) == expected
    assert server.asked[1].get("typed") is typed
    assert [call["injected"] for call in server.calls()] == [True]


@pytest.mark.parametrize("library", [requests, httpx, httpx2])
def test_an_http_response_is_edited_in_a_copy(server, under, library):
    real = library.get(f"{server.url}/items/42")
    assert real.text
    edited = under([SHOW, edit('{"a":1}')], lambda: real)
    assert (edited.json(), edited.text, real.json()) == ({"a": 1}, '{"a":1}', ITEM)


def test_a_model_and_require_each_refuse_a_missing_field(under):
    with pytest.raises(ValidationError):
        under([SHOW, edit("{}")], lambda: Model(sku="A"))
    with pytest.raises(ContractError):
        under([edit("{}")], pytest.fail, require={"sku": str})


@pytest.mark.parametrize(
    ("kind", "error"),
    [("status", ChaosError), ("timeout", TimeoutError), ("connection", ConnectionError)],
)
def test_a_refused_call_waits_and_never_runs(server, under, kind, error):
    failure = {"kind": kind, "message": "slow down", "status": 429, "retry_after": 1}
    started = time.monotonic()
    with pytest.raises(error, match="slow down") as raised:
        under(
            [{"action": "raise", "delay_ms": 50, "injected": True, "error": failure}], pytest.fail
        )
    assert time.monotonic() - started >= 0.05
    assert (raised.value.status, raised.value.retry_after) == (429, 1)
    assert [call["injected"] for call in server.calls()] == [True]


def test_a_plain_function_may_return_a_coroutine(server):
    shapewatch.configure(chaos=True)
    server.answers += [SHOW, edit("{}")]
    with pytest.raises(ContractError):
        asyncio.run(plainly(lambda: asyncio.sleep(0, ITEM), require={"sku": str}))
    assert server.asked[1]["body"] == ITEM


def test_the_injector_may_be_elsewhere_or_away(server):
    script = "print(shapewatch.watch('tool')(lambda: 1)())"
    server.answers += [edit("2")]
    variables = {"SHAPEWATCH_CHAOS": "1", "SHAPEWATCH_DISABLED": "1"}
    assert server.run(script, SHAPEWATCH_CHAOS_URL=server.url, **variables).stdout == "2\n"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        done = server.run(script, SHAPEWATCH_CHAOS_URL=url, **variables)
    assert done.stdout == "1\n" and "none was injected" in done.stderr
