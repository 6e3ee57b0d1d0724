"""An inventory MCP server built with the official Python SDK, which speaks both eras.

Usage: inventory_mcp.py stdio|http. Over HTTP it prints `listening at URL`.
With RELEASE=2 it is the provider's next release, which breaks its callers.
"""

import os
import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, Field

server = MCPServer("inventory", log_level="ERROR")
Sku = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Sku"})]


class Item(BaseModel):
    sku: str
    available: bool
    quantity: int


if os.environ.get("RELEASE") == "2":

    @server.tool()
    def lookup_inventory(sku: Sku, region: str) -> Item:
        """Stock of one item in one region."""
        return Item(sku=sku, available=True, quantity=7)

else:

    @server.tool()
    def lookup_inventory(sku: Sku) -> Item:
        """Stock of one item."""
        return Item(sku=sku, available=True, quantity=7)


@server.tool(structured_output=False)
def lookup_as_text(sku: str) -> str:
    """The same, as JSON inside text."""
    return Item(sku=sku, available=True, quantity=7).model_dump_json()


@server.tool()
def always_fails(sku: str) -> str:
    """Answers with isError."""
    raise ValueError(f"no stock record for {sku}")


if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening at http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
