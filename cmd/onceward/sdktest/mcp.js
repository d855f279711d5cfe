// A client on the MCP TypeScript SDK. It starts the server whose command it is given, makes
// the call on each line of its input, and prints what came of each as a line of JSON.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "onceward-sdktest", version: "1" });
let complaint; // such as progress for a request that was cancelled
client.onerror = (error) => (complaint = error);
await client.connect(new StdioClientTransport({ command, args }));

// Once it has listed the tools, the SDK checks each result against their output schemas.
const { tools } = await client.listTools();
console.log(JSON.stringify(Object.fromEntries(tools.map((tool) => [tool.name, tool.inputSchema.required ?? []]))));

for await (const line of createInterface({ input: process.stdin })) {
  try {
    // With giveUp, the call is cancelled at its first report of progress, as a timeout would cancel it.
    const { giveUp, ...call } = JSON.parse(line);
    const timeout = new AbortController();
    const options = giveUp ? { signal: timeout.signal, onprogress: () => timeout.abort() } : {};
    const { content, structuredContent, isError } = await client.callTool(call, undefined, options);
    if (complaint) throw complaint;
    const text = content.map((block) => block.text).join("\n");
    console.log(JSON.stringify({ text, structured: structuredContent !== undefined, isError }));
  } catch (error) {
    console.log(JSON.stringify({ threw: error.message }));
  }
}
await client.close();
