"""An agent that reads stock over MCP, and takes a missing field for "no".

Usage: mcp_agent.py http|stdio. Over HTTP it calls MCP_URL.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

SERVER = [sys.executable, str(Path(__file__).parents[1] / "inventory_mcp.py"), "stdio"]
TAPPED = StdioServerParameters(command="shapewatch", args=["tap", "--", *SERVER], env=os.environ)


async def main() -> None:
    async with Client(os.environ["MCP_URL"] if sys.argv[1] == "http" else TAPPED) as client:
        result = await client.call_tool("lookup_as_text", {"sku": "A-104"})
    print("in stock" if json.loads(result.content[0].text).get("available") else "sold out")


asyncio.run(main())
