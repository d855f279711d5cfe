// A streamable HTTP server on either generation of the MCP TypeScript SDK. Its tool pay reports
// progress, and then has the bank make a payment. The older SDK keeps sessions.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as OlderServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const [port, bank, generation] = process.argv.slice(2);

function newServer(Server) {
  const server = new Server({ name: "bank", version: "1" });
  const inputSchema = z.object({ invoice: z.string().meta({ "x-mcp-header": "Invoice" }) });
  server.registerTool("pay", { inputSchema }, async ({ invoice }, context) => {
    const { _meta, notify = context.sendNotification } = context.mcpReq ?? context;
    const progressToken = _meta?.progressToken;
    if (progressToken !== undefined) await notify({ method: "notifications/progress", params: { progressToken, progress: 1 } });
    const receipt = await fetch(bank, { method: "POST", body: invoice });
    return { content: [{ type: "text", text: await receipt.text() }] };
  });
  return server;
}

const sessions = new Map();
async function withSessions(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: (id) => sessions.set(id, transport) });
    await newServer(OlderServer).connect(transport);
  }
  await transport.handleRequest(request, response);
}

createServer(generation === "legacy" ? withSessions : toNodeHandler(createMcpHandler(() => newServer(McpServer)))).listen(port, "127.0.0.1");
