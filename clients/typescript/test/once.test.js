// Keys, steps, duplicates and verdicts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { currentGrant, DidNotRun, Final, InDoubtError, Transient } from "onceward";
import { deferred, proxyTo, refusal, serve, throwing, until, world } from "./harness.js";

const { address } = await serve();
const byStep = { key: ({ idempotency_key }) => idempotency_key, step: ({ invoice }) => `${invoice}/pay` };

test("a retry is a replay, and another input is refused", async () => {
  const w = world(address);
  const pay = w.once({}, ({ cents }) => ({ cents }));
  assert.deepEqual(await pay.detailed({ id: "k", cents: 1 }), { value: { cents: 1 }, key: "k", replayed: false, reconciled: false });
  assert.deepEqual(await pay.detailed({ cents: 1n, id: "k" }), { value: { cents: 1 }, key: "k", replayed: true, reconciled: false });
  assert.match((await refusal(pay({ id: "k", cents: 2 }), "mismatch")).message, /HAS RUN/);
  assert.equal(w.runs, 1);
});

test("more duplicates than the client has connections make one effect", async (t) => {
  const proxy = await proxyTo(t, address);
  // This process is the proxy too, and on a busy machine the 150 claims take it longer than the default timeout.
  const w = world(proxy.address, { timeout: 30_000 });
  const pay = w.once({ wait: 30_000 }, () => until(() => proxy.sent("lookup").length >= 149).then(() => "paid"));
  assert.deepEqual(await Promise.all(Array.from({ length: 150 }, () => pay({ id: "k" }))), Array(150).fill("paid"));
  assert.equal(w.runs, 1);
});

test("a duplicate waits no longer than it is told, and runs if the original did not", async (t) => {
  const proxy = await proxyTo(t, address);
  const [w, finish] = [world(proxy.address), deferred()];
  const original = refusal(w.once({}, () => finish.then(throwing(new DidNotRun("no"))))({ id: "k" }), "not_run");
  await w.reaches("k", "pending");
  for (const wait of [0, 30]) await refusal(w.once({ wait })({ id: "k" }), "in_progress");
  const leaving = new AbortController();
  proxy.requests = [];
  const [waiting, left] = [w.once({})({ id: "k" }), refusal(w.once({})({ id: "k" }, leaving.signal), "in_progress")];
  await until(() => proxy.sent("lookup").length >= 2);
  leaving.abort();
  await left;
  finish.resolve();
  await original;
  assert.equal(await waiting, "paid");
  assert.equal(w.runs, 2);
});

test("a step catches a fresh key, which then keeps the result", async () => {
  const w = world(address);
  const pay = w.once(byStep);
  await pay({ idempotency_key: "a", invoice: "7" });
  for (let i = 0; i < 2; i++) {
    assert.deepEqual(await pay.detailed({ idempotency_key: "b", invoice: "7" }), { value: "paid", key: "a", replayed: true, reconciled: false });
  }
  assert.equal((await w.record("b")).note, "the result of the key a");
  assert.equal(await w.once({ ...byStep, key: undefined })({ idempotencyKey: "c", invoice: "7" }), "paid");
  assert.equal((await refusal(pay({ idempotency_key: "d", invoice: "7", cents: 1 }), "step_held")).record.key, "a");
  assert.equal(w.runs, 1);
});

test("a fresh key that was answered with another's failure keeps it, though the step is free", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address);
  const pay = w.once(byStep, () => until(() => proxy.sent("lookup").length > 0).then(throwing(new Final("declined"))));
  const first = refusal(pay({ idempotency_key: "a", invoice: "7" }), "failed");
  await until(() => w.runs);
  for (let i = 0; i < 2; i++) await refusal(pay({ idempotency_key: "b", invoice: "7" }), "failed");
  await first;
  assert.equal(w.runs, 1);
});

test("another key's result is not given until it is copied", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address, { timeout: 1000 });
  await w.once(byStep)({ idempotency_key: "a", invoice: "7" });
  proxy.hook = (op, forward) => op !== "mark" && forward();
  await refusal(w.once(byStep)({ idempotency_key: "b", invoice: "7" }), "unavailable");
  assert.ok(proxy.sent("mark").length > 0);
});

test("Final is replayed, and frees the step", async () => {
  const w = world(address);
  const pay = w.once(byStep, throwing(new Final("declined")));
  for (let i = 0; i < 2; i++) assert.equal((await refusal(pay({ idempotency_key: "a", invoice: "7" }), "failed")).cause.message, "declined");
  assert.equal(await w.once(byStep)({ idempotency_key: "b", invoice: "7" }), "paid");
  assert.equal(w.runs, 2);
});

test("only a clear verdict releases the key", async () => {
  const w = world(address);
  const no = new DidNotRun("no");
  const inner = () => w.once({}, throwing(no))({ id: "inner" });
  const cases = [
    [throwing(no), "not_run", "released"],
    [throwing(new Transient("busy")), "not_run", "released"],
    [throwing(new Error("wrapped", { cause: no })), "in_doubt"],
    [throwing(new AggregateError([no, new Error("timeout")])), "in_doubt"],
    [throwing(Object.assign(new Error("named"), { name: "DidNotRun" })), "in_doubt"],
    [throwing(undefined), "in_doubt"],
    [throwing(Object.create(null)), "in_doubt"],
    [inner, "in_doubt"],
    [() => inner().catch((error) => Promise.reject(error.cause)), "in_doubt"],
  ];
  for (const [i, [fn, code, state = code]] of cases.entries()) {
    await refusal(w.once({}, fn)({ id: `k${i}` }), code);
    assert.equal((await w.record(`k${i}`)).state, state, `case ${i}`);
  }
});

test("only Transient is retried, under the same downstream key", async () => {
  const w = world(address);
  const grants = [];
  const pay = w.once({ ...byStep, key: undefined, retries: 2, backoff: 1 }, () => grants.push(currentGrant()) < 3 ? throwing(new Transient("busy"))() : "paid");
  assert.equal(await pay({ invoice: "7" }), "paid");
  assert.equal(new Set(grants.map((grant) => grant.downstreamKey)).size, 1);
  assert.ok(grants[0].token < grants[2].token && grants[0].key.startsWith("onceward_"));
  await refusal(w.once({ retries: 2, backoff: 1 }, throwing(new Transient("busy")))({ id: "a" }), "not_run");
  await refusal(w.once({ retries: 2 }, throwing(new DidNotRun("no")))({ id: "b" }), "not_run");
  assert.equal(w.runs, 3 + 3 + 1);
  assert.throws(currentGrant, /no grant/);
});

test("a doubt has its reason in the note, cut to fit, and not in the text for the model", async () => {
  const w = world(address);
  const cause = new Error(`bank.internal\n\ud800${"é".repeat(3000)}`);
  const pay = w.once({ note: () => "ü".repeat(2048) }, throwing(cause));
  const error = await refusal(pay({ id: "k" }), "in_doubt");
  assert.ok(error instanceof InDoubtError && error.cause === cause);
  assert.doesNotMatch(error.message, /bank\.internal/);
  assert.match((await w.record("k")).note, /^ü+…\nin doubt: bank\.internal \uFFFDé+…$/);
  await refusal(pay({ id: "k" }), "in_doubt");
  assert.equal(w.runs, 1);
});

test("refused calls run nothing", async () => {
  const w = world(address);
  await w.store.seal({ namespace: w.namespace, key: "sealed" });
  await refusal(w.once({})({ id: "sealed" }), "sealed");
  await refusal(w.once({})({ id: "onceward_unknown" }), "expired");
  for (const id of ["", " ", undefined, 7, "a\nb", "\ud800", "k".repeat(1025)]) await refusal(w.once({ input: () => 1 })({ id }), "invalid");
  for (const invoice of [undefined, null, {}, NaN, new Map(), new Date(NaN)]) {
    await refusal(w.once({ ...byStep, key: undefined, input: () => 1 })({ invoice }), "invalid");
  }
  await refusal(w.once({})(), "invalid");
  await refusal(w.once({})({ id: "k" }, { signal: AbortSignal.abort() }), "unavailable");
  assert.equal(w.runs, 0);
  assert.equal(await w.once({})({ id: "annulled-NaNa" }), "paid");
});

test("wrong options are refused when the function is wrapped", () => {
  const w = world(address);
  const wrong = [
    { namespace: undefined }, { key: undefined }, { key: "k" }, { tll: 1 }, { lease: "30s" }, { settle: 0 }, { wait: -1 }, { timeout: 2 ** 31 },
    { retries: 0.5 }, { rerun: "false" }, { rerun: true, reconcile() {} }, { input() {}, fingerprint() {} },
  ];
  for (const options of wrong) assert.throws(() => w.once(options), new RegExp(`^TypeError: ${Object.keys(options)[0]}`));
  assert.throws(() => w.store.once({ namespace: "n", key: () => "k" }, async function* () { yield 1; }), /generator/);
});

test("the wrapped function keeps its name, its length, its this and its later arguments", async () => {
  const { store, namespace } = world(address);
  const shop = { pay: store.once({ namespace, key: (id) => id, input: (id) => id }, function pay(id, context) { return [this === shop, context.user]; }) };
  assert.deepEqual([shop.pay.name, shop.pay.length], ["pay", 2]);
  assert.deepEqual(await shop.pay("k", { user: "ann" }), [true, "ann"]);
  assert.deepEqual(await shop.pay("k", null), [true, "ann"]);
});

test("an error does not show the stored result", async () => {
  const w = world(address);
  await w.store.mark({ namespace: w.namespace, key: "k", result: "secret" });
  const error = await refusal(w.once({ input: () => undefined })({ id: "k" }), "not_kept");
  assert.doesNotMatch(inspect(error, { depth: null, showHidden: true }), /secret|73 65 63/);
});
