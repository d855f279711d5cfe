"""A client on the MCP Python SDK, which does what mcp_remote.js does."""

import json
import sys

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def call(http, request):
    command, *args = request["target"]
    if args:
        server = StdioServerParameters(command=command, args=args)
    else:
        server = streamable_http_client(command, http_client=http, keep_open_on_network_error=True)
    async with Client(server, mode=sys.argv[1]) as client:
        await client.list_tools()
        outcome = {"threw": "cancelled"}
        with anyio.CancelScope() as timeout:

            async def progress(*_):
                if request["giveUp"]:
                    timeout.cancel()

            try:
                result = await client.call_tool(request["name"], request["arguments"], progress_callback=progress)
                outcome = {"text": "\n".join(block.text for block in result.content), "isError": result.is_error}
            except Exception as error:  # noqa: BLE001 - the test decides whether it was expected
                outcome = {"threw": repr(error)}
        print(json.dumps(outcome), flush=True)


async def main():
    async with httpx2.AsyncClient(headers={"Authorization": "Bearer good"}, timeout=None, trust_env=False) as http:
        for line in sys.stdin:
            await call(http, json.loads(line))


anyio.run(main)
