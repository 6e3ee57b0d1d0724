"""The official MCP client, through faults to the official server and to the mock."""

import asyncio
import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from conftest import COUNTERPARTS, chaos, scorecard, write, write_scenarios
from mcp import Client, MCPError

AGENT = [sys.executable, Path(__file__).with_name("mcp_agent.py")]
ERAS = pytest.mark.parametrize("era", ["legacy", "auto"])
FAULTS = {
    "refused": {"kind": "http_error", "status_code": 503},
    "late": {"kind": "timeout", "min_ms": 1, "max_ms": 1},
    "garbled": {"kind": "invalid_json"},
    "empty": {"kind": "empty_response"},
    "violating": {"kind": "schema_violation"},
    "wrong": {"kind": "wrong_content"},
}
REGISTRY = {
    "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["ok", *FAULTS]]
}


def session(url, era, work):
    async def run():
        async with Client(url, mode=era) as client:
            return await work(client)

    return asyncio.run(asyncio.wait_for(run(), 60))


@ERAS
def test_each_fault_raises_and_the_session_goes_on(serve, era):
    application = {"mcp": {"enabled": True, "mode": "mock"}}
    url = serve(application, "mcp_tool", "tool_name", FAULTS, REGISTRY)

    async def work(client):
        for tool, code in [
            ("refused", -32000),
            ("late", -32001),
            ("garbled", -32700),
            ("empty", -32700),
        ]:
            with pytest.raises(MCPError) as raised:
                await client.call_tool(tool, {})
            assert raised.value.error.code == code
        with pytest.raises(ValueError, match="validation error"):
            await client.call_tool("violating", {})
        assert (await client.list_tools()).tools[0].name == "ok"
        return [(await client.call_tool(tool, {})).content[0].text for tool in ("wrong", "ok")]

    assert session(f"{url}/mcp", era, work) == ["wrong content", "mock result for ok"]


@ERAS
def test_a_drift_keeps_progress_and_is_held_to_the_output_schema(serve, start, era):
    upstream = start([sys.executable, COUNTERPARTS / "warehouse_mcp.py", "sse"])
    application = {"mcp": {"enabled": True, "upstream_url": f"{upstream}/mcp"}}
    faults = {"count": {"kind": "scale", "path": "$.items"}}
    url, steps = serve(application, "mcp_tool", "tool_name", faults), []

    async def note(step, *_):
        steps.append(step)

    async def work(client):
        assert (await client.list_tools()).tools[0].output_schema
        assert (await client.call_tool("jam", {})).is_error
        return await client.call_tool("count", {"label": "a"}, progress_callback=note)

    result = session(f"{url}/mcp", era, work)
    assert (
        result.structured_content
        == json.loads(result.content[0].text)
        == {"label": "a", "items": 700}
    )
    assert steps == [1, 2, 3]


@ERAS
def test_a_healthy_run_has_no_setback_and_no_score(serve, inventory_mcp, era):
    url = serve({"mcp": {"enabled": True, "upstream_url": inventory_mcp}}, "mcp_tool", None, {})

    async def work(client):
        for sku in "abc":
            await client.list_tools()
            await client.call_tool("lookup_inventory", {"sku": sku})

    session(f"{url}/mcp", era, work)
    card = scorecard(url, "mcp-scorecard")
    assert (card["reasons"], card["run_outcome"], card["tool_calls"]) == ([], "INCONCLUSIVE", 3)


def test_a_script_needs_no_session(serve, inventory_mcp):
    url = serve({"mcp": {"enabled": True, "upstream_url": inventory_mcp}}, "mcp_tool", None, {})
    params = {"name": "lookup_inventory", "arguments": {"sku": "a"}}
    call = json.dumps({"jsonrpc": "2.0", "id": 5, "method": "tools/call", "params": params})
    with urlopen(Request(f"{url}/mcp", call.encode(), {"Content-Type": "application/json"})) as got:
        reply = json.load(got)
    assert (reply["id"], reply["result"]["structuredContent"]["sku"]) == (5, "a")


def test_inspect_writes_the_registry(tmp_path, inventory_mcp):
    write(tmp_path, "application.yaml", {"mcp": {"enabled": True, "upstream_url": inventory_mcp}})
    assert chaos(tmp_path, "inspect")[1]["tools"][0]["name"] == "lookup_inventory"
    found = chaos(tmp_path, "validate", "--test-connection")[1]
    assert (found["tools"], found["connections"]) == (3, {"mcp": "OK"})


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_run_and_sweep_reach_inside_the_text(tmp_path, inventory_mcp, transport):
    command = ["--upstream-env", f"MCP_URL={inventory_mcp}", "--", *AGENT, transport]
    write_scenarios(tmp_path, "mcp_tool", None, {"wrap": {"kind": "envelope"}})
    status, report = chaos(tmp_path, "run", "--check", "grep -qx 'sold out'", *command)
    assert (status, report["mcp"]["response_mutations"]) == (0, 1)
    status, report = chaos(tmp_path, "sweep", *command)
    assert (status, {it["path"]: it["verdict"] for it in report["fields"]}) == (
        1,
        {"$.available": "silently_wrong", "$.quantity": "unaffected", "$.sku": "unaffected"},
    )
