"""An agent for `shapewatch trial run -- ...` that calls its tool again after an error.

Usage: trial_agent.py auto|legacy|PATH. With the path of shapewatch, it speaks MCP over stdio.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def main(way: str) -> None:
    url = os.environ["SHAPEWATCH_MCP_URL"]
    if way in ("auto", "legacy"):
        client = Client(url, mode=way)
    else:
        client = Client(StdioServerParameters(command=way, args=["trial", "mcp", url]))
    async with client:
        [tool] = (await client.list_tools()).tools
        arguments = {"code": sys.stdin.read()}
        result = await client.call_tool(tool.name, arguments)
        if result.is_error:
            result = await client.call_tool(tool.name, arguments)
        print(result.content[0].text)


asyncio.run(main(sys.argv[1]))
