// The real frameworks, with a scripted model that times out and calls again.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client as Client2 } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport as Transport1 } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer as Server1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { InMemoryTransport as Transport2, McpServer as Server2 } from "@modelcontextprotocol/server";
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { currentGrant } from "onceward";
import { z } from "zod";
import { aborted, serve, until, world } from "./harness.js";

const { address } = await serve();
const inputSchema = z.object({ invoice: z.string(), cents: z.number(), idempotency_key: z.string() });
const names = { key: (input) => input.idempotency_key, step: (input) => `${input.invoice}/pay` };
const payment = (idempotency_key, cents = 4200) => ({ invoice: "inv-7", cents, idempotency_key });

/** A payment that the bank makes, but answers only once the caller has given up. */
const slowly = (answer) => async () => {
  await aborted(currentGrant().signal);
  return answer(currentGrant().signal);
};

function modelThatCalls(...inputs) {
  const turn = (content, unified) => ({ content: [content], finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] });
  const calls = inputs.map((input, i) => turn({ type: "tool-call", toolCallId: `c${i}`, toolName: "pay", input: JSON.stringify(input) }, "tool-calls"));
  const model = new MockLanguageModelV3({ doGenerate: [...calls, turn({ type: "text", text: "done" }, "stop")] });
  model.heard = () => model.doGenerateCalls.at(-1).prompt.filter(({ role }) => role === "tool").map(({ content }) => content[0].output);
  return model;
}

const converse = (model, execute, abortSignal) => generateText({ model, prompt: "Pay inv-7.", tools: { pay: tool({ inputSchema, execute }) }, stopWhen: stepCountIs(5), abortSignal });

test("Vercel AI SDK: after a timeout, a call under a fresh key gets the first result", async () => {
  const w = world(address);
  const execute = w.once(names, slowly(() => ({ charge: "ch_1" })));
  const timeout = new AbortController();
  const first = converse(modelThatCalls(payment("a")), execute, timeout.signal).catch(() => undefined);
  await until(() => w.runs);
  timeout.abort();
  await first;
  const model = modelThatCalls(payment("b"), payment("c", 1));
  await converse(model, execute);
  const [replay, refused] = model.heard();
  assert.deepEqual([replay, refused.type, w.runs], [{ type: "json", value: { charge: "ch_1" } }, "error-text", 1]);
  assert.match(refused.value, /under the key "a", is done\. It had other arguments/);
  assert.deepEqual(model.doGenerateCalls[0].tools[0].inputSchema.required, ["invoice", "cents", "idempotency_key"]);
});

test("Vercel AI SDK: a tool that times out tells the model what to do, and its next call reconciles", async () => {
  const w = world(address);
  const model = modelThatCalls(payment("a"), payment("b"));
  await converse(model, w.once({ ...names, timeout: 5, reconcile: () => ({ charge: "ch_1" }) }, slowly((signal) => signal.throwIfAborted())));
  const [doubt, found] = model.heard();
  assert.match(doubt.value, /not known whether this action took effect.*repeat the call with the same arguments/);
  assert.deepEqual([found.value, w.runs], [{ charge: "ch_1" }, 1]);
});

const sdks = [
  ["1", Server1, Client1, Transport1, (client, params, options) => client.callTool(params, undefined, options)],
  ["2", Server2, Client2, Transport2, (client, params, options) => client.callTool(params, options)],
];
for (const [version, Server, Client, Transport, callTool] of sdks) {
  async function connect(t, handler) {
    const [server, client] = [new Server({ name: "bank", version: "1" }), new Client({ name: "agent", version: "1" })];
    server.registerTool("pay", { description: "Pays an invoice.", inputSchema }, handler);
    const [near, far] = Transport.createLinkedPair();
    await Promise.all([server.connect(far), client.connect(near)]);
    t.after(() => client.close());
    assert.deepEqual((await client.listTools()).tools[0].inputSchema.required, ["invoice", "cents", "idempotency_key"]);
    return (input, options) => callTool(client, { name: "pay", arguments: input }, options);
  }

  async function timeOut(w, pay) {
    const timeout = new AbortController();
    const failing = assert.rejects(pay(payment("a"), { signal: timeout.signal }));
    await until(() => w.runs);
    timeout.abort();
    await failing;
  }

  test(`MCP SDK ${version}: after a timeout, a call under a fresh key gets the first result`, async (t) => {
    const w = world(address);
    const content = [{ type: "text", text: "ch_1" }];
    const pay = await connect(t, w.once(names, slowly(() => ({ content }))));
    await timeOut(w, pay);
    assert.deepEqual([(await pay(payment("b"))).content, w.runs], [content, 1]);
  });

  test(`MCP SDK ${version}: a tool that was cut short is not run again, and the model is told why`, async (t) => {
    const w = world(address);
    const pay = await connect(t, w.once(names, slowly((signal) => signal.throwIfAborted())));
    await timeOut(w, pay);
    const { isError, content } = await pay(payment("b"));
    assert.deepEqual([isError, w.runs], [true, 1]);
    assert.match(content[0].text, /Do not try it again under another key.*the key "a" is in doubt/);
  });
}
