"""An MCP server, on the official Python SDK, with all that a relay could get wrong.

Usage: warehouse_mcp.py stdio|sse|json|mounted. Over HTTP it prints `listening at URL`.
"""

import asyncio
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Mount

server = MCPServer("warehouse", log_level="CRITICAL")
barrier = asyncio.Barrier(4)


class Shelf(BaseModel):
    label: str
    items: int


@server.tool()
async def count(label: str, context: Context) -> Shelf:
    """Reports progress, and has an output schema."""
    for step in (1, 2, 3):
        await context.report_progress(step, 3)
    # Clients handle notifications apart from replies, and may drop those that a reply overtakes.
    await asyncio.sleep(0.2)
    return Shelf(label=label, items=7)


@server.tool(structured_output=False)
async def meet(label: str) -> str:
    """Answers only once four calls are in flight."""
    await barrier.wait()
    return Shelf(label=label * 50_000, items=1).model_dump_json()


@server.tool()
def jam() -> str:
    """Answers with isError."""
    raise ValueError("the conveyor is jammed")


if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    if sys.argv[1] == "mounted":
        # Starlette redirects /mcp to /mcp/, under the host name that it was asked by.
        routes = [Mount("/mcp", server.streamable_http_app(streamable_http_path="/"))]
        app = Starlette(routes=routes, lifespan=lambda _: server.session_manager.run())
    else:
        app = server.streamable_http_app(json_response=sys.argv[1] == "json")
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
