// A client on either generation of the MCP TypeScript SDK. For each line of its input it connects
// to a URL or starts a command, makes one call, and prints what came of it as a line of JSON.
import { createInterface } from "node:readline";
import * as current from "@modelcontextprotocol/client";
import * as currentStdio from "@modelcontextprotocol/client/stdio";
import * as older from "@modelcontextprotocol/sdk/client/index.js";
import * as olderStdio from "@modelcontextprotocol/sdk/client/stdio.js";
import * as olderHTTP from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const legacy = process.argv[2] === "legacy";
const sdk = legacy ? { ...older, ...olderStdio, ...olderHTTP } : { ...current, ...currentStdio };

for await (const line of createInterface({ input: process.stdin })) {
  const { target: [command, ...args], giveUp, ...call } = JSON.parse(line);
  const client = new sdk.Client({ name: "onceward-sdktest", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const transport = args.length
    ? new sdk.StdioClientTransport({ command, args })
    : new sdk.StreamableHTTPClientTransport(new URL(command), { requestInit: { headers: { Authorization: "Bearer good" } } });
  try {
    await client.connect(transport);
    await client.listTools();
    // With giveUp, the call is cancelled at its first report of progress, as a timeout would cancel it.
    const timeout = new AbortController();
    const options = { signal: timeout.signal, onprogress: () => giveUp && timeout.abort() };
    const { content, isError } = await (legacy ? client.callTool(call, undefined, options) : client.callTool(call, options));
    console.log(JSON.stringify({ text: content.map((block) => block.text).join("\n"), isError }));
  } catch (error) {
    console.log(JSON.stringify({ threw: String(error) }));
  }
  await transport.terminateSession?.();
  await client.close();
}
