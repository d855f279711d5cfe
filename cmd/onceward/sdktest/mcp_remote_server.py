"""A streamable HTTP server on the MCP Python SDK, with the tool of mcp_remote_server.js."""

import sys
from typing import Annotated

import httpx2
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

port, bank = sys.argv[1:]
server = MCPServer("bank", log_level="WARNING")
http = httpx2.AsyncClient(timeout=None, trust_env=False)


@server.tool()
async def pay(invoice: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Invoice"})], context: Context) -> str:
    await context.report_progress(1)
    return (await http.post(bank, content=invoice)).text


server.run("streamable-http", port=int(port))
