// Inputs and results, and the vectors that every language shares.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { currentGrant, ExactNumber } from "onceward";
import { cli, refusal, serve, world } from "./harness.js";

const { address } = await serve();
const vectors = JSON.parse(readFileSync(new URL("../../vectors.json", import.meta.url), "utf8"));
const noInput = { input: () => undefined };

/** Returns the value that the client reads from a JSON text that another language has stored. */
async function read(w, json) {
  const id = crypto.randomUUID();
  await w.store.mark({ namespace: w.namespace, key: id, result: `{"onceward":1,"value":${json}}` });
  return w.once({ ...noInput, restore: (value) => value })({ id });
}

test("the vectors of fingerprints", async () => {
  const w = world(address);
  assert.ok(vectors.fingerprints.length > 0);
  for (const { about, spellings, fingerprint } of vectors.fingerprints) {
    for (const spelling of spellings) {
      const { key } = await w.once({ key: () => crypto.randomUUID(), input: (value) => value }).detailed(await read(w, spelling));
      assert.equal((await w.record(key)).fingerprint, fingerprint, `${about}: ${spelling}`);
    }
  }
});

test("the vectors of copies and of downstream keys", async () => {
  assert.ok(vectors.copies.length > 0 && vectors.downstream_keys.length > 0);
  for (const { fingerprint, step, copy } of vectors.copies) {
    const w = world(address);
    const pay = w.once({ step: () => step, ...(fingerprint ? { fingerprint: () => fingerprint } : noInput) });
    for (const id of ["a", "b"]) await pay({ id });
    assert.equal((await w.record("b")).fingerprint, copy);
  }
  for (const { namespace, key, downstream_key } of vectors.downstream_keys) {
    assert.equal(await world(address).once({ namespace }, () => currentGrant().downstreamKey)({ id: key }), downstream_key);
  }
});

test("the vectors of results", async () => {
  const w = world(address);
  assert.ok(vectors.results.length > 0);
  for (const { about, stored, code, value, error } of vectors.results) {
    await w.store.mark({ namespace: w.namespace, key: about, result: stored });
    const replay = w.once(noInput)({ id: about });
    if (!code) assert.deepEqual(await replay, value.includes("9007199254740993") ? { id: 9007199254740993n } : JSON.parse(value), about);
    else if (code === "failed") assert.equal((await refusal(replay, code)).cause.message, error, about);
    else await refusal(replay, code);
  }
  assert.equal(w.runs, 0);
});

class Receipt {
  constructor(id, at) {
    Object.assign(this, { id, at });
  }
}
const loop = {};
loop.next = [loop, loop];
const unfit = [
  NaN, -Infinity, "\ud800", { "\udc00": 1 }, new Date(NaN), Object.create(Object.create(Object.create(null))), new Map([[1, 2]]), new Set(), new Uint8Array(1), new Receipt(1, 2), () => 1, Symbol(),
  [undefined], Array(1), Object.assign([1], { more: 2 }), { [Symbol()]: 1 }, { toJSON: () => 1 }, new (class List extends Array {})(), loop,
];

test("an input that JSON would change is refused before the claim", async () => {
  const w = world(address);
  for (const value of unfit) await refusal(w.once({})({ id: "k", value }), "invalid");
  assert.match((await refusal(w.once({})({ id: "k", lines: [{ tags: new Set() }] }), "invalid")).message, /input\.lines\[0\]\.tags is an instance of Set/);
  assert.equal((await w.record("k")).state, "absent");
  assert.equal(await w.once({ input: ({ tags }) => [...tags] })({ id: "k", tags: new Set() }), "paid");
});

test("a Date and a URL are text in an input, and a parsed query is a plain object", async () => {
  const w = world(address);
  const query = Object.assign(Object.create(Object.create(null)), { page: "1" });
  await w.once({})({ id: "k", due: new Date(0), at: new URL("http://localhost"), query });
  await w.once({})({ id: "k", due: "1970-01-01T00:00:00.000Z", at: "http://localhost/", query: { page: "1" } });
  await refusal(w.once({})({ id: "k", due: new Date(1), at: new URL("http://localhost"), query }), "mismatch");
  assert.equal(w.runs, 1);
});

test("an argument with nothing but its key is no input", async () => {
  const w = world(address);
  await w.once({ key: ({ idempotencyKey }) => idempotencyKey })({ idempotencyKey: "k" });
  assert.equal((await w.record("k")).fingerprint, "");
});

test("a later argument is refused unless the input covers it", async () => {
  const w = world(address);
  for (const later of [4200, { cents: 4200 }, { cents: 4200, signal: new AbortController().signal }]) await refusal(w.once({})({ id: "k" }, later), "invalid");
  const pay = w.once({ key: (invoice) => invoice, input: (invoice, cents) => ({ invoice, cents }) });
  assert.equal(await pay("k", 4200), await w.once({ key: () => "k" })({ invoice: "k", cents: 4200 }, undefined, {}));
  await refusal(pay("k", 9900), "mismatch");
  assert.equal(w.runs, 1);
});

test("an argument that changes after the call is not run under its old key", async () => {
  const w = world(address);
  const [pay, reused] = [w.once({}, ({ id }) => id), {}];
  const [first, second] = ["a", "b"].map((id) => pay(Object.assign(reused, { id })));
  await Promise.all([refusal(first, "not_run"), second]);
  assert.deepEqual([await pay({ id: "a" }), await second, w.runs], ["a", "b", 2]);
});

test("a generator that is returned is not recorded as done", async () => {
  const w = world(address);
  async function* stream() {
    yield "paid";
  }
  await refusal(w.once({}, () => stream())({ id: "k" }), "in_doubt");
  assert.equal((await w.record("k")).state, "in_doubt");
});

test("a result comes back as it was", async () => {
  const w = world(address);
  const values = [
    undefined, null, "", -0, 0.1, 2 ** 53, 1e300, -(2n ** 70n), '<&>\u2028 "result": \\', { result: { result: [1, {}] } },
    JSON.parse('{"__proto__":{"a":1}}'), '"'.repeat(500_000),
  ];
  for (const [i, value] of values.entries()) {
    const pay = w.once({}, () => value);
    for (let n = 0; n < 2; n++) assert.deepEqual(await pay({ id: `k${i}` }), value);
  }
  assert.equal(w.runs, values.length);
});

test("an undefined member is a missing one, and a plain object may be from another realm", async () => {
  const w = world(address);
  const pay = w.once({}, () => runInNewContext("({ paid: [true], memo: undefined })"));
  await pay({ id: "k", memo: undefined });
  assert.deepEqual(await pay(runInNewContext("({ id: 'k' })")), { paid: [true] });
});

test("a result that would not come back equal goes only to the first caller", async () => {
  const w = world(address);
  for (const [i, value] of [...unfit, new Date(0), 5n, new ExactNumber("0.1000000000000000000001"), "x".repeat(1 << 20)].entries()) {
    const pay = w.once({}, () => value);
    assert.equal(await pay({ id: `k${i}` }), value);
    await refusal(pay({ id: `k${i}` }), "not_kept");
  }
});

test("restore brings a result back, and is checked when the result is stored", async () => {
  const w = world(address);
  const receipt = new Receipt(5n, new Date(0));
  const pay = w.once({ restore: ({ id, at }) => new Receipt(BigInt(id), new Date(at)) }, () => receipt);
  for (let n = 0; n < 2; n++) assert.deepEqual(await pay({ id: "a" }), receipt);
  const lossy = w.once({ restore: ({ id, at }) => new Receipt(id, at) }, () => receipt);
  await lossy({ id: "b" });
  await refusal(lossy({ id: "b" }), "not_kept");
  assert.equal(w.runs, 2);
});

test("a number from another language is never rounded, even in a copy", async () => {
  const w = world(address);
  const stored = '{"onceward":1,"value":["<\\u00e9>",0.1000000000000000000001,1e999,1.0]}';
  await w.store.mark({ namespace: w.namespace, key: "a", step: "s", result: stored });
  await refusal(w.once({ ...noInput, step: () => "s" })({ id: "b" }), "not_kept");
  assert.equal(Buffer.from((await w.record("b")).result).toString(), stored);
  const restore = (json) => json.map(String);
  assert.deepEqual(await w.once({ ...noInput, step: () => "s", restore })({ id: "b" }), ["<é>", "0.1000000000000000000001", "1e999", "1"]);
});

test("an erased result is not kept", async () => {
  const w = world(address);
  await w.once({})({ id: "k" });
  cli("redact", "k", "--namespace", w.namespace, "--addr", address);
  assert.match((await refusal(w.once({})({ id: "k" }), "not_kept")).message, /erased/);
});
