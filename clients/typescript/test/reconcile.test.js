// The ways out of doubt.
import assert from "node:assert/strict";
import { test } from "node:test";
import { currentGrant, DidNotRun, Final, Found, Transient } from "onceward";
import { deferred, proxyTo, refusal, serve, throwing, until, world } from "./harness.js";

const { address } = await serve();
const noTrace = throwing(new DidNotRun("no trace"));

/** Returns a world in which the key "k" is in doubt, with the grant of the run that left it so. */
async function inDoubt(options = {}, at = address) {
  const w = world(at);
  await refusal(w.once({ note: "first", ...options }, () => ((w.grant = currentGrant()), throwing(new Error("timeout"))()))({ id: "k" }), "in_doubt");
  w.runs = 0;
  w.quietFor = (ms) => until(async () => {
    const { now, record } = await w.store.lookup({ namespace: w.namespace, key: "k" });
    return now - record.quietSince > ms;
  });
  return w;
}

test("a reconciler gets the record with its downstream key, and its result is replayed", async () => {
  const w = await inDoubt();
  const pay = w.once({ reconcile: (record, { id }) => [record.downstreamKey, record.token, record.note, currentGrant().token > record.token, id] });
  const value = [w.grant.downstreamKey, w.grant.token, "first\nin doubt: timeout", true, "k"];
  await refusal(pay({ id: "k", cents: 1 }), "mismatch");
  assert.deepEqual(await pay.detailed({ id: "k" }), { value, key: "k", replayed: true, reconciled: true });
  assert.deepEqual(await w.once({})({ id: "k" }), value);
  assert.equal(w.runs, 0);
});

test("an empty result counts only inside Found", async () => {
  const w = await inDoubt();
  for (const nothing of [undefined, null, false, 0, "", [], {}]) await refusal(w.once({ reconcile: async () => nothing })({ id: "k" }), "in_doubt");
  assert.deepEqual(await w.once({ reconcile: () => new Found([]) })({ id: "k" }), []);
  assert.deepEqual([await w.once({})({ id: "k" }), w.runs], [[], 0]);
});

test("a reconciler can find a failure", async () => {
  const w = await inDoubt();
  await refusal(w.once({ reconcile: throwing(new Final("declined")) })({ id: "k" }), "failed");
  await refusal(w.once({})({ id: "k" }), "failed");
});

test("a reconciler that cannot tell keeps the doubt, its age, the first note and the latest reason", async () => {
  const w = await inDoubt();
  const before = await w.record("k");
  await w.quietFor(1);
  for (const error of [new Error("down"), new Transient("busy")]) {
    await refusal(w.once({ settle: 1, retries: 3, note: "second", reconcile: throwing(error) })({ id: "k" }), "in_doubt");
  }
  const after = await w.record("k");
  assert.equal(after.note, "first\nin doubt: timeout\nstill in doubt: reconciling could not tell: busy");
  assert.deepEqual([after.state, after.inDoubtSince, after.quietSince, w.runs], ["in_doubt", before.inDoubtSince, before.quietSince, 0]);
});

test("no trace counts only after the settling delay, and the run then has the same downstream key", async () => {
  const step = () => "7/pay";
  const w = await inDoubt({ step, key: undefined });
  const pay = (settle) => w.once({ step, key: undefined, settle, reconcile: noTrace }, () => currentGrant().downstreamKey)({ id: "k" });
  assert.match((await refusal(pay(undefined), "in_doubt")).cause.message, /counts only in another (29\d{4}|300000)ms/);
  assert.equal(w.runs, 0);
  assert.equal(await until(() => pay(50).catch(() => false)), w.grant.downstreamKey);
  assert.equal(w.runs, 1);
});

test("the delay must be over before the question is asked, and each run has a delay of its own", async () => {
  const w = await inDoubt();
  await refusal(w.once({ settle: 700, reconcile: () => w.quietFor(700).then(noTrace) })({ id: "k" }), "in_doubt");
  assert.equal(w.runs, 0);
  const pay = w.once({ settle: 700, reconcile: noTrace }, throwing(new Error("timeout")));
  for (let i = 0; i < 2; i++) await refusal(pay({ id: "k" }), "in_doubt");
  assert.equal(w.runs, 1);
});

test("concurrent retries reconcile once, whatever the reconciler finds", async (t) => {
  for (const [find, outcome] of [[() => "found", "found"], [throwing(new Error("down")), "in_doubt"]]) {
    const proxy = await proxyTo(t, address);
    const w = await inDoubt({}, proxy.address);
    let asked = 0;
    const pay = w.once({ reconcile: () => (asked++, until(() => proxy.sent("lookup").length >= 9).then(find)) });
    assert.deepEqual(await Promise.all(Array.from({ length: 10 }, () => pay({ id: "k" }).catch(({ code }) => code))), Array(10).fill(outcome));
    assert.deepEqual([asked, w.runs], [1, 0]);
  }
});

test("a fresh key is told which key is in doubt, and keeps the result once it has reconciled that key", async () => {
  const options = { step: () => "7/pay", input: () => 1 };
  const w = await inDoubt(options);
  assert.match((await refusal(w.once(options)({ id: "fresh" }), "step_held")).message, /"k", has no known outcome/);
  assert.equal((await w.once({ ...options, reconcile: () => "found" }).detailed({ id: "fresh" })).key, "k");
  assert.equal((await w.record("fresh")).state, "committed");
});

test("a rerun has a new token and the same downstream key, and one that did not run keeps the doubt", async () => {
  const w = await inDoubt();
  await refusal(w.once({ rerun: true }, noTrace)({ id: "k" }), "in_doubt");
  assert.equal((await w.record("k")).state, "in_doubt");
  const { token, downstreamKey } = await w.once({ rerun: true }, currentGrant)({ id: "k" });
  assert.ok(token > w.grant.token && downstreamKey === w.grant.downstreamKey);
});

test("a caller who leaves during a takeover leaves the key in doubt, and not released", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = await inDoubt({}, proxy.address);
  const [leaving, asked] = [new AbortController(), deferred()];
  proxy.hook = (op, forward) => (proxy.requests.at(-1).takeover && (leaving.abort(), asked.resolve()), forward());
  await Promise.all([asked, refusal(w.once({ settle: 1, reconcile: noTrace })({ id: "k" }, leaving.signal), "in_doubt")]);
  assert.deepEqual([(await w.record("k")).state, w.runs], ["in_doubt", 0]);
});
