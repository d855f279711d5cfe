// The plain client: its operations, failover, the pin, TLS and tokens.
import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, currentGrant, StoreError } from "onceward";
import { cli, deferred, listen, program, proxyTo, refusal, scratch, serve, until, world } from "./harness.js";

const { address } = await serve();
const nobody = "127.0.0.1:2";

test("the operations", async () => {
  const { store, namespace } = world(address);
  const { outcome, record, now } = await store.claim({ namespace, key: "k", step: "s", lease: 60_000 });
  assert.deepEqual([outcome, record.leaseUntil - now], ["claimed", 60_000]);
  const held = { namespace, key: "k", token: record.token };
  assert.equal((await store.abandon(held)).record.state, "in_doubt");
  assert.equal((await store.renew(held)).record.state, "pending");
  const waiting = store.lookup({ namespace, step: "s", wait: 600_000 });
  await store.commit({ ...held, result: Uint8Array.of(0, 255), freeStep: true });
  assert.deepEqual([...(await waiting).record.result], [0, 255]);
  assert.equal((await store.release(held)).outcome, "stale");
  const [marked, wrong, again] = await store.batch([{ op: "mark", namespace, key: "m", step: "s", result: "1.0" }, { op: "claim" }, { op: "claim", namespace, key: "m", step: "s" }]);
  assert.deepEqual([marked.outcome, wrong instanceof StoreError, again.record.result.toString()], ["claimed", true, "1.0"]);
  for (const fields of [{ key: "" }, { key: "k", fingerprnt: "f" }, { key: "k", takeover: NaN }]) await assert.rejects(store.claim(fields), { code: "invalid", applied: "no" });
});

test("wrong addresses and options are refused, without quoting a secret", () => {
  for (const wrong of ["", [], undefined, "7400", "a:1,b:2", "ftp://a", "http://ann:secret@a", "a:99999", "owa_secret"]) {
    assert.throws(() => new Client(wrong), ({ message }) => /^address/.test(message) && !message.includes("secret"));
  }
  for (const options of [{ token: "t" }, { accessToken: "a secret" }, { accessToken: "" }, { ca: "ca.crt" }, { timeout: 0 }, { cluster: "" }]) {
    assert.throws(() => new Client(address, options), ({ message }) => message.startsWith(Object.keys(options)[0]) && !message.includes("secret"));
  }
  assert.throws(() => new Client({ data: "" }), /data/);
});

test("an error says whether the operation may have taken effect", async (t) => {
  await assert.rejects(new Client(nobody, { timeout: 30 }).mark({ key: "k" }), { code: "unavailable", applied: "no", message: /ECONNREFUSED/ });
  const proxy = await proxyTo(t, address);
  proxy.hook = () => undefined;
  const store = new Client([proxy.address, nobody], { timeout: 200 });
  await assert.rejects(store.claim({ key: "k", attempt: "mine" }), { applied: "unknown" });
  await assert.rejects(store.claim({ key: "k", takeover: 7 }), { applied: "unknown" });
  await assert.rejects(store.lookup({ key: "k" }), { applied: "no" });
  assert.deepEqual(proxy.sent("release"), [], "neither claim may be withdrawn");
});

test("the client passes over nodes that are dead, silent or not onceward, and follows no redirect", async (t) => {
  let followed = 0;
  const elsewhere = await listen(t, (_, response) => response.end(String(followed++)));
  const redirecting = await listen(t, (_, response) => response.writeHead(307, { location: `http://${elsewhere}/v1/claim` }).end());
  const impostor = await listen(t, (_, response) => response.end('{"outcome":"replay","record":{}}'));
  const w = world([nobody, redirecting, impostor, await listen(t, () => {}), address]);
  assert.deepEqual([await w.once({})({ id: "k" }), followed], ["paid", 0]);
});

test("a burst is queued, and opens a limited number of connections", async (t) => {
  const proxy = await proxyTo(t, address);
  const [{ store }, open] = [world(proxy.address, { timeout: 20_000 }), deferred()];
  proxy.hook = (op, forward) => (op === "lookup" ? open.then(forward) : forward());
  const burst = Array.from({ length: 200 }, () => store.lookup({ key: "k" }));
  await until(() => proxy.requests.length >= 128);
  await assert.rejects(store.mark({ key: "k" }, { signal: AbortSignal.timeout(1) }), { applied: "no", message: /queued/ });
  assert.equal((await store.commit({ key: "k", token: 1 })).outcome, "stale", "a holder does not queue behind the burst");
  assert.equal(proxy.sent("lookup").length, 128);
  open.resolve();
  assert.equal((await Promise.all(burst)).length, 200);
});

test("a queued call outlasts its timeout while others are answered, and not otherwise", async (t) => {
  const { Gate } = await import(new URL("gate.js", import.meta.resolve("onceward")));
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  t.mock.method(performance, "now", () => Date.now());
  const pass = (ms) => (t.mock.timers.tick(ms), new Promise(setImmediate));
  const gate = new Gate(1);
  const turns = Promise.allSettled(Array.from({ length: 4 }, () => gate.enter(100)));
  for (const answered of [true, false]) {
    await pass(90);
    gate.leave(answered);
    await pass(0);
  }
  await pass(90);
  assert.deepEqual((await turns).map(({ status }) => status), ["fulfilled", "fulfilled", "fulfilled", "rejected"]);
});

test("the client refuses another store, and an old copy of its own", async (t) => {
  const [data, copy] = [scratch(), scratch()];
  const stop = (node) => (node.kill(), node.ended());
  await stop(await serve([], data));
  cpSync(data, copy, { recursive: true });
  const node = await serve([], data);
  const proxy = await proxyTo(t, node.address);
  const w = world(proxy.address, { timeout: 800 });
  await w.once({})({ id: "k" });
  await stop(node);
  for (const [target, reason] of [[address, /cluster/], [(await serve([], copy)).address, /old copy/]]) {
    proxy.target = target;
    assert.match((await refusal(w.once({})({ id: "k" }), "unavailable")).cause.message, reason);
  }
  await refusal(world(address, { cluster: "0123456789abcdef", timeout: 50 }).once({})({ id: "k" }), "unavailable");
  assert.equal(w.runs, 1);
});

test("TLS with a private CA, and a token that is rotated in mid-call", async () => {
  const dir = scratch();
  const [caFile, accessTokenFile, access] = [join(dir, "ca.crt"), join(dir, "token"), ["--access-file", join(dir, "access.json")]];
  cli("certs", "n1=127.0.0.1", "--dir", dir);
  const accessToken = cli("access", "add", "shop", "--role", "write", "--all-namespaces", ...access).trim();
  const node = await serve(["--tls-cert", join(dir, "n1.crt"), "--tls-key", join(dir, "n1.key"), ...access]);
  const lookup = (at, options) => new Client(at, { timeout: 50, ...options }).lookup({ key: "k" });
  await assert.rejects(lookup(node.address, { accessToken }), /serves TLS/);
  await assert.rejects(lookup(`https://${node.address}`, { accessToken }), /certificate/);
  await assert.rejects(lookup(node.address, { ca: readFileSync(caFile, "utf8") }), { code: "unauthorized" });

  writeFileSync(accessTokenFile, accessToken);
  const w = world(node.address, { caFile, accessTokenFile });
  const pay = w.once({ lease: 1000 }, () => {
    // This blocks the event loop for longer than the lease, so the standby thread needs the CA and the token too.
    const state = cli("lookup", "k", "--namespace", w.namespace, "--wait", "1200ms", "--field", "state", "--addr", node.address, "--tls-ca", caFile, "--access-token", accessToken);
    writeFileSync(accessTokenFile, "owa_refused");
    setTimeout(() => writeFileSync(accessTokenFile, accessToken), 50);
    return [state.trim(), currentGrant().signal.aborted];
  });
  assert.deepEqual(await pay({ id: "k" }), ["pending", false]);
  assert.ok(!inspect([w.store, pay, new Client(nobody, { accessToken })], { depth: null, showHidden: true }).includes(accessToken));
});

test("a process ends by itself when its client is idle, or is only withdrawing a claim", async (t) => {
  const proxy = await proxyTo(t, address);
  proxy.hook = () => undefined;
  const child = program(`
    import { Client } from "onceward";
    for (const store of [new Client("${address}"), new Client("${proxy.address}", { timeout: 50 })]) {
      console.log(await store.once({ namespace: "idle", key: () => "k" }, () => "paid")().catch(({ code }) => code));
    }`);
  assert.equal(await child.ended(), "paid\nunavailable\n");
});

test("calls ride out the death of the leader of three nodes", async () => {
  const ports = Array.from({ length: 3 }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(ports.map((port) => once(port, "listening")));
  const peers = ports.map((port, i) => `n${i}=127.0.0.1:${port.address().port}`).join();
  await Promise.all(ports.map((port) => once(port.close(), "close")));
  const nodes = await Promise.all(ports.map((_, i) => serve(["--name", `n${i}`, "--peers", peers])));
  const leader = await until(async () => {
    const statuses = await Promise.all(nodes.map(async (node) => (await fetch(`http://${node.address}/v1/status`)).json()));
    return statuses.every((status) => status.leader) && nodes[statuses.findIndex(({ role }) => role === "leader")];
  });
  const w = world([...new Set([leader, ...nodes])].map((node) => node.address), { timeout: 15_000 });
  const pay = w.once({ key: undefined, step: ({ i }) => `${i}/pay` }, ({ i }) => (w.runs === 20 && leader.kill("SIGKILL"), i));
  const all = Array.from({ length: 100 }, (_, i) => i % 50);
  assert.deepEqual(await Promise.all(all.map((i) => pay({ i }))), all);
  assert.deepEqual([w.runs, leader.signalCode], [50, "SIGKILL"]);
});
