// A client on the MCP TypeScript SDK. It starts the server whose command it is given, makes
// the call on each line of its input, and prints what came of each as a line of JSON.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "onceward-sdktest", version: "1" });
await client.connect(new StdioClientTransport({ command, args }));

// Once it has listed the tools, the SDK checks each result against their output schemas.
const { tools } = await client.listTools();
console.log(JSON.stringify(Object.fromEntries(tools.map((tool) => [tool.name, tool.inputSchema.required ?? []]))));

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const { content, structuredContent, isError } = await client.callTool(JSON.parse(line));
    const text = content.map((block) => block.text).join("\n");
    console.log(JSON.stringify({ text, structured: structuredContent !== undefined, isError }));
  } catch (error) {
    console.log(JSON.stringify({ threw: error.message }));
  }
}
await client.close();
