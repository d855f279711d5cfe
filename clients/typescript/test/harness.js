// Real nodes, a proxy that loses or delays their traffic, and programs that run in a process of their own.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { Client, OnceError } from "onceward";

const root = mkdtempSync(join(tmpdir(), "onceward-ts-"));
const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

export const scratch = () => mkdtempSync(join(root, "d"));
export const cli = (...args) => execFileSync("onceward", args, { encoding: "utf8", stdio: "pipe" });

export function deferred() {
  let resolve;
  return Object.assign(new Promise((done) => (resolve = done)), { resolve });
}

export const aborted = (signal) => (signal.aborted ? Promise.resolve() : once(signal, "abort"));

export async function until(condition) {
  for (const end = Date.now() + 15_000; ; await sleep(10)) {
    const value = await condition();
    if (value) return value;
    assert.ok(Date.now() < end, `never true: ${condition}`);
  }
}

/** Starts a process that does not keep this one alive, and collects its output. */
export function start(command, args, options) {
  const child = spawn(command, args, options);
  children.add(child);
  child.output = "";
  for (const pipe of [child.stdout, child.stderr]) pipe.on("data", (data) => (child.output += data)).unref();
  child.on("close", () => (child.closed = true)).unref();
  child.ended = () => until(() => child.closed).then(() => child.output);
  return child;
}

/** Runs a module's source in a process of its own, where it can import the package. */
export const program = (source, { flags = [], ...options } = {}) =>
  start(process.execPath, [...flags, "--input-type=module", "-e", source], { cwd: new URL(".", import.meta.url), ...options });

export async function serve(args = [], data = scratch()) {
  const node = start("onceward", ["serve", "--data", data, "--listen", "127.0.0.1:0", ...args]);
  node.address = await until(() => {
    assert.ok(!node.closed, node.output);
    return /listening on \S*?(127\.0\.0\.1:\d+)/.exec(node.output)?.[1];
  });
  return node;
}

export async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

/**
 * Passes requests on to `proxy.target`, through `proxy.hook(op, forward)`. The hook returns the reply
 * that `forward` got, or nothing to break the connection.
 */
export async function proxyTo(t, target) {
  const proxy = { target, requests: [], hook: (op, forward) => forward() };
  proxy.address = await listen(t, async (request, response) => {
    const body = await text(request);
    const op = request.url.slice("/v1/".length);
    const headers = Object.entries(request.headers).filter(([name]) => name.startsWith("onceward-"));
    proxy.requests.push({ op, ...JSON.parse(body) });
    const reply = await proxy.hook(op, () => fetch(`http://${proxy.target}${request.url}`, { method: "POST", headers, body }));
    if (reply) response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
    else response.destroy();
  });
  proxy.sent = (op) => proxy.requests.filter((request) => request.op === op);
  return proxy;
}

/** Returns a client and a namespace of its own. `once` there counts its function's runs, and by default takes the key from `id`. */
export function world(address, options) {
  const store = new Client(address, options);
  const namespace = randomUUID();
  const w = {
    store, namespace, runs: 0,
    once: (settings, fn = () => "paid") => store.once({ namespace, key: ({ id }) => id, ...settings }, (...args) => (w.runs++, fn(...args))),
    record: async (key) => (await store.lookup({ namespace, key })).record,
    reaches: (key, state) => until(async () => (await w.record(key)).state === state),
  };
  return w;
}

/** Checks that a call fails with the code, and returns its error. */
export async function refusal(call, code) {
  const error = await call.then((value) => assert.fail(`got ${value}, and not the error ${code}`), (thrown) => thrown);
  assert.ok(error instanceof OnceError && error.code === code, `wanted ${code}, and got ${error.code}: ${inspect(error)}`);
  return error;
}

export const throwing = (error) => () => Promise.reject(error);
