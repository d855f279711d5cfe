// Spans, as the real SDK collects them, and the traceparent that a record keeps.
import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { context, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, NoopSpanProcessor, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { buildSync } from "esbuild";
import { DidNotRun, Final } from "onceward";
import { proxyTo, refusal, scratch, serve, start, throwing, until, world } from "./harness.js";

const { address } = await serve();
const [exporter, hooks] = [new InMemorySpanExporter(), new NoopSpanProcessor()];
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), hooks] }).register();

/** Returns a world's ended spans, in order: those of one name, or all. */
const spans = (w, name) => exporter.getFinishedSpans().filter((span) => span.attributes["onceward.namespace"] === w.namespace && (!name || span.name === `onceward.${name}`));
const summary = ({ attributes }) => [attributes["onceward.outcome"], attributes["error.type"]];
const idOf = ({ traceId, spanId }) => `${traceId}-${spanId}`;
const id = (span) => idOf(span.spanContext());
const parent = (span) => idOf(span.parentSpanContext);
const links = (span) => span.links.map((link) => idOf(link.context));
const traceparent = (span) => `00-${id(span)}-${span.spanContext().traceFlags.toString(16).padStart(2, "0")}`;
const inRequest = (work) => trace.getTracer("test").startActiveSpan("request", (span) => work().then(() => span));

// This test is first, so that its calls are made while the client is still loading the API.
test("a first call takes its argument as it was when the call was made", async () => {
  const w = world(address);
  const [pay, payment] = [w.once({}), { id: "a" }];
  const first = refusal(pay(payment), "not_run");
  payment.id = "b";
  await Promise.all([first, pay(payment)]);
  assert.deepEqual([w.runs, spans(w, "do").length], [1, 2]);
});

test("one trace shows the call, its claim, its effect and its commit", async () => {
  const w = world(address);
  let inside;
  const request = await inRequest(() => w.once({}, async () => void (await 0, inside = trace.getActiveSpan()))({ id: "k" }));
  const [, effect, , call] = spans(w);
  assert.deepEqual(spans(w).map((span) => [span.name, span.kind, parent(span), ...summary(span)]), [
    ["onceward.claim", SpanKind.CLIENT, id(call), "claimed", undefined],
    ["onceward.effect", SpanKind.INTERNAL, id(call), undefined, undefined],
    ["onceward.commit", SpanKind.CLIENT, id(call), "ok", undefined],
    ["onceward.do", SpanKind.INTERNAL, id(request), "run", undefined],
  ]);
  assert.deepEqual([id(inside), call.instrumentationScope.name, links(call)], [id(effect), "onceward", []]);
  assert.equal((await w.record("k")).traceparent, traceparent(call));
});

test("a replay and a refusal link to the original", async () => {
  const w = world(address);
  const pay = w.once({});
  await pay({ id: "k" });
  await pay({ id: "k" });
  await refusal(pay({ id: "k", cents: 2 }), "mismatch");
  const [original, ...later] = spans(w, "do");
  assert.deepEqual(later.map((span) => [...summary(span), span.status.code, links(span)]), [
    ["replay", undefined, SpanStatusCode.UNSET, [id(original)]],
    ["refusal", "mismatch", SpanStatusCode.ERROR, [id(original)]],
  ]);
});

test("a key in doubt has its trace, and its reconciler links to that", async () => {
  const w = world(address);
  let inside;
  const pay = w.once({ reconcile: () => ((inside = trace.getActiveSpan()), "paid") }, throwing(new Error("timeout")));
  await refusal(pay({ id: "k" }), "in_doubt");
  const record = await w.record("k");
  await pay({ id: "k" });
  const [[original, retry], [reconcile]] = [spans(w, "do"), spans(w, "reconcile")];
  assert.deepEqual([record.state, record.traceparent], ["in_doubt", traceparent(original)]);
  assert.deepEqual([summary(original), summary(retry)], [["doubt", "in_doubt"], ["replay", undefined]]);
  assert.deepEqual([parent(reconcile), id(inside), links(retry)], [id(retry), id(reconcile), [id(original)]]);
});

test("a span has the outcome, and nothing of the call", async () => {
  for (const [work, ...outcomes] of [
    [() => "secret-result", ["run", undefined], ["replay", undefined]],
    [throwing(new Final("secret-message")), ["run", "failed"], ["replay", "failed"]],
    [throwing(new DidNotRun("secret-message")), ["run", "not_run"], ["run", "not_run"]],
    [throwing(Object.assign(new Error("secret-message"), { code: "secret-code" })), ["doubt", "in_doubt"], ["refusal", "in_doubt"]],
  ]) {
    const w = world(address);
    const pay = w.once({ step: () => "secret-step", note: "secret-note", fingerprint: () => "secret-input" }, work);
    for (let i = 0; i < 2; i++) await Promise.allSettled([pay({ id: "secret-key" })]);
    assert.deepEqual(spans(w, "do").map(summary), outcomes);
    for (const { name, attributes, events, status, links } of spans(w)) {
      const { "onceward.namespace": namespace, "onceward.outcome": outcome, "error.type": code, ...others } = attributes;
      assert.doesNotMatch(JSON.stringify([name, namespace, outcome, code, links]), /secret/);
      assert.deepEqual([others, events, status.message], [{}, [], undefined]);
    }
  }
});

test("a call that never gets a claim is a refusal, and its withdrawal is in its trace", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address, { timeout: 300 });
  proxy.hook = (op, forward) => (op === "claim" ? undefined : forward());
  await refusal(w.once({})({}), "invalid");
  await refusal(w.once({})({ id: "k" }), "unavailable");
  assert.deepEqual(spans(w, "do").map(summary), [["refusal", "invalid"], ["refusal", "unavailable"]]);
  assert.deepEqual(spans(w, "claim").map(summary), [[undefined, "unavailable"]]);
  assert.equal(parent(await until(() => spans(w, "release")[0])), id(spans(w, "do")[1]));
});

test("each renewal is in the trace of its own call", async () => {
  const w = world(address);
  const pay = w.once({ lease: 600, grace: 30_000 }, async () => {
    const call = parent(trace.getActiveSpan());
    await until(() => spans(w, "renew").filter((span) => parent(span) === call).length >= 2);
  });
  await Promise.all([pay({ id: "a" }), pay({ id: "b" })]);
  assert.deepEqual(new Set(spans(w, "renew").map(parent)), new Set(spans(w, "do").map(id)));
});

test("a bare claim, mark or batch carries the active span, if that is sampled", async () => {
  const w = world(address);
  const { store, namespace } = w;
  const request = await inRequest(async () => {
    await store.claim({ namespace, key: "claimed" });
    await store.mark({ namespace, key: "marked" });
    await store.batch([{ op: "claim", namespace, key: "batched" }, { op: "lookup", namespace, key: "batched" }]);
  });
  assert.deepEqual(spans(w).map((span) => [span.name, parent(span), summary(span)[0]]), [
    ["onceward.claim", id(request), "claimed"], ["onceward.mark", id(request), "claimed"], ["onceward.batch", id(request), undefined],
  ]);
  await context.with(trace.setSpanContext(context.active(), { ...request.spanContext(), traceFlags: 0 }), () => w.once({})({ id: "unsampled" }));
  await store.claim({ namespace, key: "alone" });
  const records = await Promise.all(["claimed", "marked", "batched", "unsampled", "alone"].map(w.record));
  assert.deepEqual(records.map((record) => record.traceparent), [...Array(3).fill(traceparent(request)), "", ""]);
});

for (const hook of ["onStart", "onEnd"]) {
  test(`a processor whose ${hook} throws changes no outcome`, async (t) => {
    const w = world(address);
    const broken = t.mock.method(hooks, hook, () => assert.fail("broken"));
    const pay = w.once({});
    assert.deepEqual([await pay({ id: "k" }), await pay({ id: "k" }), w.runs], ["paid", "paid", 1]);
    assert.ok(broken.mock.callCount() > 0);
  });
}

test("a store of the first release is sent no more traceparents", async (t) => {
  const proxy = await proxyTo(t, address);
  const w = world(proxy.address);
  const problem = { code: "invalid", applied: "no", detail: '"traceparent": unknown field; claim takes namespace, key' };
  proxy.hook = (op, forward) => (proxy.requests.at(-1).traceparent ? Response.json(problem, { status: 400, headers: { "onceward-role": "leader" } }) : forward());
  assert.deepEqual([await w.once({})({ id: "a" }), await w.once({})({ id: "b" })], ["paid", "paid"]);
  assert.deepEqual(proxy.sent("claim").map((claim) => "traceparent" in claim), [true, false, false]);
});

const paying = ({ namespace }) => `
  import { Client } from "onceward";
  const pay = new Client("${address}").once({ namespace: "${namespace}", key: () => "k" }, () => (console.log("paying"), "paid"));
  pay().then(() => pay()).then(console.log);`;

test("a bundle that holds the SDK is traced", async () => {
  const [w, outfile] = [world(address), join(scratch(), "bundle.cjs")];
  const contents = `import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node"; new NodeTracerProvider().register(); ${paying(w)}`;
  buildSync({ stdin: { contents, resolveDir: fileURLToPath(new URL(".", import.meta.url)) }, bundle: true, minify: true, platform: "node", outfile });
  assert.equal(await start(process.execPath, [outfile]).ended(), "paying\npaid\n");
  assert.match((await w.record("k")).traceparent, /^00-/);
});

test("without the API, the package runs, bundles and has its types", async () => {
  const [w, project] = [world(address), scratch()];
  const dist = fileURLToPath(new URL(".", import.meta.resolve("onceward")));
  for (const part of ["dist", "package.json"]) cpSync(join(dist, "..", part), join(project, "node_modules/onceward", part), { recursive: true });
  // Another package's copy of the API has made the global, so the client does try to load its own.
  writeFileSync(join(project, "main.mjs"), `globalThis[Symbol.for("opentelemetry.js.api.1")] = {}; ${paying(w)}`);
  const run = (file) => start(process.execPath, [file], { cwd: project }).ended();
  assert.equal(await run("main.mjs"), "paying\npaid\n");
  const { warnings } = buildSync({ absWorkingDir: project, entryPoints: ["main.mjs"], bundle: true, platform: "node", outfile: "bundle.cjs" });
  assert.deepEqual([warnings, await run("bundle.cjs"), (await w.record("k")).traceparent], [[], "paid\n", ""]);
  const naming = readdirSync(dist).filter((name) => readFileSync(join(dist, name), "utf8").includes("@opentelemetry/"));
  assert.deepEqual(naming, ["tracing.js"]); // A declaration file that named the API would not compile.
});
