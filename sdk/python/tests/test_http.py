import asyncio
import json
import socket

import httpx
import httpx2
import pytest
import requests
from conftest import ITEM
from shapewatch import ContractError, watch, watch_http


class Blocking:
    """An async client behind the interface of a blocking one."""

    def __init__(self, client):
        self.request = lambda *args, **kwargs: asyncio.run(client.request(*args, **kwargs))


CLIENTS = {
    "requests": lambda **options: watch_http(requests.Session(), **options),
    "httpx": lambda **options: watch_http(httpx.Client(follow_redirects=True), **options),
    "httpx2": lambda **options: watch_http(httpx2.Client(follow_redirects=True), **options),
    "async httpx": lambda **options: Blocking(
        watch_http(httpx.AsyncClient(follow_redirects=True), **options)
    ),
    "async httpx2": lambda **options: Blocking(
        watch_http(httpx2.AsyncClient(follow_redirects=True), **options)
    ),
}


@pytest.fixture(params=CLIENTS)
def watched(request):
    return CLIENTS[request.param]


def test_raw_responses_are_recorded_once_under_their_route(server, watched):
    client = watched()
    assert (
        client.request("GET", f"http://me:secret@{server.host}/items/42?key=secret").json() == ITEM
    )
    assert client.request("GET", f"{server.url}/moved").json() == ITEM
    assert client.request("GET", f"{server.url}/broken").text == '{"cut": \n'
    assert client.request("GET", f"{server.url}/down").status_code == 503
    assert [(it["tool"], it["route"], it["status"], it["text"]) for it in server.calls()] == [
        (f"GET {server.host}/items/42", True, 200, json.dumps(ITEM)),
        (f"GET {server.host}/moved", True, 200, json.dumps(ITEM)),
        (f"GET {server.host}/broken", True, 200, '{"cut": \n'),
        (f"GET {server.host}/down", True, 503, "down"),
    ]
    assert b"secret" not in b"".join(server.stored.values())


def test_a_failed_connection_is_raised_and_recorded(server, watched):
    errors = (requests.ConnectionError, httpx.ConnectError, httpx2.ConnectError)
    with socket.socket() as unused, pytest.raises(errors) as raised:
        unused.bind(("127.0.0.1", 0))
        watched().request("GET", f"http://127.0.0.1:{unused.getsockname()[1]}/")
    assert [call["error"] for call in server.calls()] == [type(raised.value).__name__]


def test_query_names_body_fields_and_operations_make_the_kind(server, watched):
    client = watched(tool="search")
    for query, body in [
        ("a=1", {"q": 1}),
        ("a=2", {"q": 2}),
        ("b=1", {"q": 1}),
        ("a=1", {"r": 1}),
        ("a=1", {"operationName": "One"}),
        ("a=1", {"operationName": "Two"}),
    ]:
        client.request("POST", f"{server.url}/search?{query}", json=body)
    calls = server.calls()
    assert {(call["tool"], call.get("route")) for call in calls} == {("search", None)}
    assert len({call["request"] for call in calls}) == 6
    assert len({call["request_kind"] for call in calls}) == 5
    assert calls[0]["request_kind"] == calls[1]["request_kind"]


def test_hosts_and_a_naming_function(server, watched):
    watched(hosts=["*.example.com"]).request("GET", f"{server.url}/down")
    watched(hosts=["127.*"], tool=lambda it: it.method).request("GET", f"{server.url}/down")
    assert watched(tool=lambda _: 1 / 0).request("GET", f"{server.url}/down").status_code == 503
    assert [call["tool"] for call in server.calls()] == ["GET"]


def test_what_is_no_answer_of_the_tool_is_not_recorded(server, watched):
    assert watched().request("GET", f"{server.url}/cached").status_code == 304
    assert watched().request("OPTIONS", f"{server.url}/items/42").status_code == 200
    assert server.calls() == []


def test_streams_are_left_to_their_caller(server):
    url = f"{server.url}/items/42"
    assert json.loads(b"".join(watch_http(requests.Session()).get(url, stream=True))) == ITEM
    with watch_http(httpx2.Client()).stream("GET", url) as response:
        assert json.loads(response.read()) == ITEM
    assert server.calls() == []


@pytest.mark.parametrize("alias", ["", "import httpx2; httpx2.alias_httpx()"])
def test_hooking_every_client_twice_records_each_call_once(server, alias):
    server.run(f"""
        {alias}
        import asyncio, httpx, httpx2, requests
        shapewatch.watch_http()
        shapewatch.watch_http()
        url = "{server.url}/items/42"
        requests.get("{server.url}/moved"), httpx.get(url), httpx2.get(url)
        asyncio.run(httpx2.AsyncClient().get(url))
        shapewatch.watch_http(httpx.Client(), tool="own").get(url)
    """)
    assert [call["tool"] for call in server.calls()] == [
        f"GET {server.host}/moved",
        *[f"GET {server.host}/items/42"] * 3,
        "own",
    ]


@pytest.mark.parametrize("library", [requests, httpx, httpx2])
def test_watch_reads_response_objects(server, library):
    get = watch("stock", require={"available": bool})(library.get)
    assert get(f"{server.url}/items/42").json() == ITEM
    with pytest.raises(ContractError):
        get(f"{server.url}/down")
    assert [(it["status"], it["text"]) for it in server.calls()] == [
        (200, json.dumps(ITEM)),
        (503, "down"),
    ]


def test_headers_that_announce_an_end_are_carried(server, watched):
    watched().request("GET", f"{server.url}/old")
    [call] = server.calls()
    assert "2033" in call["sunset_header"] and call["deprecation_header"] == "@1"
