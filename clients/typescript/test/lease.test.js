// Renewal, cancellation, and outcomes that are hard to record.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import { buildSync } from "esbuild";
import { currentGrant, DidNotRun, LeaseLostError } from "onceward";
import { aborted, deferred, program, proxyTo, refusal, scratch, serve, start, throwing, until, world } from "./harness.js";

const { address } = await serve();

test("a bundled function that blocks the event loop for two leases keeps its lease", async () => {
  const outfile = join(scratch(), "bundle.cjs");
  const contents = `
    import { execFileSync } from "node:child_process";
    import { setTimeout } from "node:timers/promises";
    import { Client, currentGrant } from "onceward";
    const busy = new Client(["127.0.0.1:2", "${address}"]).once({ namespace: "busy", key: () => "k", lease: 1000 }, async () => {
      const state = execFileSync("onceward", "lookup k --namespace busy --wait 2s --field state --addr ${address}".split(" "), { encoding: "utf8" });
      await setTimeout(1); // The timers that are overdue fire first.
      return state.trim() + " " + currentGrant().signal.aborted;
    });
    busy().then(console.log);`;
  buildSync({ stdin: { contents, resolveDir: fileURLToPath(new URL(".", import.meta.url)) }, bundle: true, minify: true, keepNames: true, platform: "node", outfile });
  assert.equal(await start(process.execPath, [outfile]).ended(), "pending false\n");
});

test("a call whose reply is held up by another's blocking still runs", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address, { timeout: 800 });
  proxy.hook = (op, forward) => (proxy.requests.length === 1 && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200), forward());
  assert.deepEqual([await w.once({})({ id: "k" }), w.runs], ["paid", 1]);
});

test("with no worker thread, the client warns and renews on the main thread", async () => {
  const output = await program(`
    import { syncBuiltinESMExports } from "node:module";
    import threads from "node:worker_threads";
    threads.Worker = undefined;
    syncBuiltinESMExports();
    const store = new (await import("onceward")).Client("${address}");
    const slow = store.once({ namespace: "alone", key: () => "k", lease: 600 }, () => store.lookup({ namespace: "alone", key: "k", wait: 900 }));
    console.log("it is", (await slow()).record.state);`).ended();
  assert.match(output, /ONCEWARD_NO_WORKER[^]*it is pending/);
});

test("a process that is killed leaves its key in doubt", async () => {
  const w = world(address);
  const child = program(`
    import { Client } from "onceward";
    await new Client("${address}").once({ namespace: "${w.namespace}", key: ({ id }) => id, lease: 500 }, () => process.kill(process.pid, "SIGKILL"))({ id: "k" });`);
  await child.ended();
  await refusal(w.once({})({ id: "k" }), "in_doubt");
  assert.equal(w.runs, 0);
});

test("the signal ends with a lease that cannot be renewed, after its grace", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address, { timeout: 800 });
  const began = performance.now();
  const pay = w.once({ lease: 300, grace: 200 }, async () => {
    proxy.hook = (op, forward) => op !== "renew" && forward();
    await aborted(currentGrant().signal);
    assert.ok(performance.now() - began >= 500);
    throw currentGrant().signal.reason;
  });
  assert.ok((await refusal(pay({ id: "k" }), "in_doubt")).cause instanceof LeaseLostError);
});

test("a takeover ends the signal, and the fenced call still has its value", async () => {
  const w = world(address);
  const takeOver = async () => {
    const { namespace, key, token, signal } = currentGrant();
    await w.store.batch([{ op: "abandon", namespace, key, token }, { op: "claim", namespace, key, takeover: token }]);
    await aborted(signal);
    return "secret";
  };
  const options = { lease: 300, grace: 60_000 };
  const error = await refusal(w.once(options, takeOver)({ id: "a" }), "fenced");
  assert.equal(error.value, "secret");
  assert.doesNotMatch(inspect(error), /secret/);
  await refusal(w.once(options, () => takeOver().then(throwing(new DidNotRun("no"))))({ id: "b" }), "in_progress");
});

test("a renewal under way cannot undo an abandon", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address);
  const [renewing, order] = [deferred(), []];
  proxy.hook = async (op, forward) => {
    if (op === "renew") await (renewing.resolve(), w.store.lookup({ namespace: w.namespace, key: "k", wait: 100 }));
    const reply = await forward();
    order.push(op);
    return reply;
  };
  await refusal(w.once({ lease: 900 }, () => renewing.then(throwing(new Error("timeout"))))({ id: "k" }), "in_doubt");
  assert.ok(order.includes("renew") && order.at(-1) === "abandon", order.join());
});

test("a caller's abort reaches the function, and its outcome is still recorded", async () => {
  const w = world(address);
  const places = [(signal) => signal, (abortSignal) => ({ abortSignal }), (signal) => ({ signal }), (signal) => ({ mcpReq: { signal } })];
  for (const [i, place] of places.entries()) {
    const caller = new AbortController();
    assert.equal(await w.once({}, () => (caller.abort(), currentGrant().signal.aborted))({ id: `k${i}` }, place(caller.signal)), true);
    assert.equal((await w.record(`k${i}`)).state, "committed");
  }
  const caller = new AbortController();
  assert.equal(await w.once({ detach: true }, () => (caller.abort(), currentGrant().signal.aborted))({ id: "detached" }, caller.signal), false);
  assert.equal(await w.once({ timeout: 5 }, () => aborted(currentGrant().signal).then(() => currentGrant().signal.reason.name))({ id: "late" }), "TimeoutError");
});

test("a grant that comes after the caller has left is withdrawn", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address);
  for (const name of ["key", "step"]) {
    const caller = new AbortController();
    proxy.hook = (op, forward) => forward().finally(() => caller.abort());
    await refusal(w.once({ key: undefined, [name]: () => "k" })({}, caller.signal), "unavailable");
    await until(async () => (await w.store.lookup({ namespace: w.namespace, [name]: "k" })).record.state === "released");
  }
  assert.equal(w.runs, 0);
});

test("a grant that comes after its lease runs only if it can be renewed", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address);
  proxy.hook = async (op, forward) => {
    const reply = await forward();
    const { key, takeover } = proxy.requests.at(-1);
    if (op === "claim" && !takeover) await w.reaches(key, "in_doubt");
    if (op === "claim" && key === "taken" && !takeover) await w.store.claim({ namespace: w.namespace, key, takeover: (await w.record(key)).token });
    return reply;
  };
  assert.equal(await w.once({ lease: 400 }, async () => (await w.record("free")).state)({ id: "free" }), "pending");
  await refusal(w.once({ lease: 400 })({ id: "taken" }), "in_progress");
  assert.equal(w.runs, 1);
});

test("lost replies are resent under the same attempt, and make one effect", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address);
  proxy.hook = async (op, forward) => {
    const reply = await forward();
    return proxy.sent(op).length > 2 && reply;
  };
  assert.equal(await w.once({ key: undefined, step: () => "7/pay" })({}), "paid");
  assert.deepEqual([proxy.sent("claim").length, new Set(proxy.sent("claim").map(({ attempt }) => attempt)).size, proxy.sent("commit").length, w.runs], [3, 1, 3, 1]);
});

test("a commit outlasts the client's timeout, and one that never lands is reported with its value", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address, { timeout: 800 });
  // The pauses before the twentieth send add up to more than the timeout.
  proxy.hook = (op, forward) => (op !== "commit" || proxy.sent(op).length >= 20) && forward();
  assert.equal(await w.once({})({ id: "a" }), "paid");
  proxy.hook = (op, forward) => op !== "commit" && forward();
  const pay = w.once({ lease: 400 });
  assert.equal((await refusal(pay({ id: "b" }), "unrecorded")).value, "paid");
  await refusal(pay({ id: "b" }), "in_doubt");
  assert.equal(w.runs, 2);
});

test("close waits for the outcome of a call under way, and refuses new ones", async () => {
  const [w, finish] = [world(address), deferred()];
  const paying = w.once({}, () => finish.then(() => w.once({})({ id: "nested" })))({ id: "k" });
  const closing = w.store.close();
  await refusal(w.once({})({ id: "late" }), "unavailable");
  finish.resolve();
  await closing;
  assert.equal(await paying, "paid");
  await assert.rejects(w.record("k"), /closed/);
});
