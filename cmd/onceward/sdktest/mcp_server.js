// A server on the MCP TypeScript SDK, whose tools count their payments. pay does not answer
// until finish has been called, and pay_later runs only as a task.
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer(
  { name: "bank", version: "1" },
  { capabilities: { tasks: { requests: { tools: { call: {} } } } }, taskStore: new InMemoryTaskStore() },
);
const inputSchema = { invoice: z.number() };
const text = (text) => [{ type: "text", text }];

let payments = 0;
const pay = () => ({ content: text(`payment ${++payments}`), structuredContent: { payments } });

let finish;
const finished = new Promise((resolve) => (finish = resolve));
server.registerTool("finish", { annotations: { readOnlyHint: true } }, () => {
  finish();
  return { content: [], structuredContent: {} };
});

server.registerTool("pay", { inputSchema }, async (_, { _meta: { progressToken }, sendNotification }) => {
  const report = async (progress) => progressToken === undefined || sendNotification({ method: "notifications/progress", params: { progressToken, progress } });
  await report(1);
  await finished;
  await report(2);
  return pay();
});

server.registerTool("pay_invoice", { inputSchema: { invoice_id: z.number(), memo: z.string() } }, pay);

server.experimental.tasks.registerToolTask("pay_later", { inputSchema, execution: { taskSupport: "required" } }, {
  async createTask({ invoice }, { taskStore }) {
    const task = await taskStore.createTask({ pollInterval: 10 });
    const [status, result] = invoice ? ["completed", pay()] : ["failed", { content: text("no such invoice"), isError: true }];
    setImmediate(() => taskStore.storeTaskResult(task.taskId, status, result));
    return { task };
  },
  getTask: (_, { taskId, taskStore }) => taskStore.getTask(taskId),
  getTaskResult: (_, { taskId, taskStore }) => taskStore.getTaskResult(taskId),
});

await server.connect(new StdioServerTransport());
