"""Under each framework's real decorator, a watched function is the same tool as a bare one."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from agents import RunContextWrapper, function_tool
from agents.tool_context import ToolContext
from langchain_core.tools import tool
from mcp import Client
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from shapewatch import watch, watch_mcp


class Stock(BaseModel):
    sku: str
    available: bool


def lookup(sku: str, depth: int = 1) -> Stock:
    """Looks an item up."""
    return Stock(sku=sku, available=True)


async def lookup_later(sku: str, depth: int = 1) -> Stock:
    """Looks an item up."""
    return lookup(sku)


STOCK = {"sku": "A-104", "available": True}
both = pytest.mark.parametrize("function", [lookup, lookup_later])


@both
def test_langchain(server, function):
    watched = tool(watch("stock")(function))
    assert watched.args_schema.model_json_schema() == tool(function).args_schema.model_json_schema()
    assert asyncio.run(watched.ainvoke({"sku": "A-104"})) == Stock(**STOCK)
    assert [call["body"] for call in server.calls()] == [STOCK]
    with pytest.raises(TypeError, match="below the framework's decorator"):
        watch("stock")(watched)


@both
def test_openai_agents(server, function):
    watched = function_tool(watch("stock")(function))
    assert watched.params_json_schema == function_tool(function).params_json_schema
    assert invoke(watched, "1") == Stock(**STOCK)
    assert [call["body"] for call in server.calls()] == [STOCK]


def test_a_frameworks_context_is_no_part_of_the_request(server):
    @function_tool
    @watch("stock")
    def with_context(run: RunContextWrapper[object], sku: str, depth: int) -> Stock:
        return lookup(sku)

    invoke(with_context, "1")
    invoke(with_context, "2")
    first, second = server.calls()
    assert first["request"] == second["request"]


def invoke(agent_tool, call_id):
    arguments = json.dumps({"sku": "A-104", "depth": 1})
    context = ToolContext(
        context=None, tool_name=agent_tool.name, tool_call_id=call_id, tool_arguments=arguments
    )
    return asyncio.run(agent_tool.on_invoke_tool(context, arguments))


@both
def test_mcp_server(server, function):
    tools = MCPServer("inventory")
    tools.tool(name="bare")(function)
    tools.tool(name="watched")(watch("stock")(function))

    async def use():
        async with Client(tools) as client:
            bare, watched = (await client.list_tools()).tools
            assert (watched.input_schema, watched.output_schema) == (
                bare.input_schema,
                bare.output_schema,
            )
            return await client.call_tool("watched", {"sku": "A-104"})

    assert asyncio.run(use()).structured_content == STOCK
    assert [call["body"] for call in server.calls()] == [STOCK]


def test_mcp_client(server):
    tools = MCPServer("inventory", version="1.4", instructions="Ask by SKU.")
    tools.tool()(lookup)

    @tools.tool()
    def as_text(context: Context) -> dict:
        return {"a": 1}

    @tools.tool(structured_output=False)
    def blocks():
        return ["one", "two"]

    async def use():
        async with Client(tools) as client:
            watch_mcp(watch_mcp(client.session), prefix="shop.")
            assert watch_mcp(client, prefix="shop.") is client
            await client.list_tools()
            assert (await client.call_tool("lookup", {"sku": "A-104"})).structured_content == STOCK
            await client.call_tool("as_text")
            await client.call_tool("blocks")
            assert (await client.call_tool("lookup", {})).is_error

    asyncio.run(use())
    listing, structured, text, several, failed = server.calls()
    assert structured["tool"] == "shop.lookup"
    assert structured["mcp_result"]["structuredContent"] == STOCK
    assert json.loads(structured["mcp_result"]["content"][0]["text"]) == STOCK
    assert json.loads(text["mcp_result"]["content"][0]["text"]) == {"a": 1}
    texts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    assert several["mcp_result"]["content"] == texts
    declared = listing["mcp_server"]
    assert (listing["tool"], declared["prefix"]) == ("shop.inventory", "shop.")
    assert (declared["version"], declared["instructions"]) == ("1.4", "Ask by SKU.")
    assert [tool["name"] for tool in declared["tools"]] == ["lookup", "as_text", "blocks"]
    assert "sku" in declared["tools"][0]["inputSchema"]["properties"]
    assert failed["error"] == "failed" and failed["request_kind"] != structured["request_kind"]


def test_mcp_tasks_and_pages(server):
    done = {"content": [{"type": "text", "text": "ready"}]}
    call, poll = {"name": "build", "arguments": {}}, {"taskId": "t"}
    script = [
        ("tools/call", call, {"resultType": "task", "taskId": "t", "status": "working"}),
        ("tasks/get", poll, {"taskId": "t", "status": "working"}),
        *2 * [("tasks/get", poll, {"taskId": "t", "status": "completed", "result": done})],
        ("tools/call", call, {"task": {"taskId": "t", "status": "working"}}),
        ("tasks/get", poll, {"taskId": "t", "status": "completed"}),
        ("tasks/result", poll, done),
        ("tools/call", call, {"task": {"taskId": "t", "status": "working"}}),
        ("tasks/get", poll, {"taskId": "t", "status": "failed"}),
        ("tools/list", {"cursor": "unknown"}, {"tools": [{"name": "z"}]}),
        ("tools/list", {}, {"tools": [{"name": "a"}], "nextCursor": ""}),
        ("tools/list", {"cursor": ""}, {"tools": [{"name": "b"}]}),
    ]

    async def send_request(request):
        return request.reply

    async def use():
        session = watch_mcp(SimpleNamespace(send_request=send_request), prefix="ci.")
        for method, params, reply in script:
            request = SimpleNamespace(method=method, params=SimpleNamespace(**params), reply=reply)
            await session.send_request(request)

    asyncio.run(use())
    polled, fetched, failed, listing = server.calls()
    assert polled["tool"] == "ci.build" and polled["mcp_result"] == fetched["mcp_result"] == done
    assert failed["error"] == "failed"
    assert listing["mcp_server"]["tools"] == [{"name": "a"}, {"name": "b"}]
