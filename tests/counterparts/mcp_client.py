"""Uses all of warehouse_mcp.py with the official Python client, and prints what it got.

Usage: mcp_client.py legacy|auto SERVER... Each server is JSON: a URL, or a command as a list.
"""

import asyncio
import json
import sys

from mcp import Client, MCPError, StdioServerParameters


async def visit(server: str | list[str]) -> dict[str, object]:
    progress: list[float] = []

    async def note(done: float, _total: float | None, _message: str | None) -> None:
        progress.append(done)

    target = (
        server
        if isinstance(server, str)
        else StdioServerParameters(command=server[0], args=server[1:])
    )
    async with Client(target, mode=sys.argv[1]) as client:
        results = [
            await client.list_tools(),
            await client.call_tool("count", {"label": "é"}, progress_callback=note),
            await client.call_tool("jam"),
            *await asyncio.gather(*(client.call_tool("meet", {"label": it}) for it in "abcd")),
        ]
        refusal = None
        try:
            await client.read_resource("shelf://absent")
        except MCPError as error:
            refusal = str(error)
    dumped = [it.model_dump(mode="json", by_alias=True, exclude_none=True) for it in results]
    return {"results": dumped, "progress": progress, "refusal": refusal}


print(json.dumps([asyncio.run(visit(json.loads(server))) for server in sys.argv[2:]]))
