// A client on a data directory, with no server.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { cli, program, refusal, scratch, until, world } from "./harness.js";

/** Returns options whose binary writes down its process id, and a function that reads the latest. */
function traced() {
  const dir = scratch();
  const binary = join(dir, "traced");
  writeFileSync(binary, '#!/bin/sh\necho $$ >"$0.pid"\nexec onceward "$@"\n', { mode: 0o755 });
  return [{ data: join(dir, "data"), binary }, () => Number(readFileSync(`${binary}.pid`, "utf8"))];
}

test("the example in the README charges once, however often it is run", async () => {
  const readme = readFileSync(new URL("../README.md", import.meta.resolve("onceward")), "utf8");
  const source = /```js\n([^]*?)```/.exec(readme)[1].replace('"onceward"', JSON.stringify(import.meta.resolve("onceward")));
  const [cwd, printed] = [scratch(), /```text\n([^]*?)```/.exec(readme)[1]];
  assert.equal(await program(source, { cwd }).ended(), printed);
  assert.equal(await program(source, { cwd }).ended(), printed.replace(/^charging.*\n/, ""));
});

test("clients and commands share a directory, and one outlives another", async () => {
  const data = scratch();
  const [a, b] = [world({ data }), world({ data })];
  const call = (w, id) => w.once({ namespace: "n" })({ id });
  await call(a, "k");
  await call(b, "k");
  assert.equal(cli("lookup", "k", "--namespace", "n", "--data", data, "--field", "state").trim(), "committed");
  await a.store.close();
  await call(b, "k");
  assert.deepEqual([a.runs, b.runs], [1, 0]);
  await b.store.close();
});

test("a share that dies in mid-call is started again, but not on an emptied directory", async () => {
  const [options, pid] = traced();
  const w = world(options);
  const pay = w.once({}, () => process.kill(pid(), "SIGKILL"));
  for (let i = 0; i < 2; i++) assert.equal(await pay({ id: "k" }), true);
  process.kill(pid(), "SIGKILL");
  rmSync(options.data, { recursive: true, maxRetries: 5 });
  await refusal(pay({ id: "k" }), "unavailable");
  assert.equal(w.runs, 1);
  await w.store.close();
});

test("an outcome is recorded after Ctrl-C, and the share ends with its program", async () => {
  const [options, pid] = traced();
  const child = program(`
    import { once } from "node:events";
    import { Client } from "onceward";
    const pay = new Client(${JSON.stringify(options)}).once({ namespace: "n", key: () => "k" }, () => {
      const interrupted = once(process, "SIGINT");
      console.log("running");
      return interrupted.then(() => "paid");
    });
    console.log(await pay());`, { detached: true });
  await until(() => child.output);
  const share = pid();
  // A check fails while any process has the directory open.
  const unused = () => Promise.resolve().then(() => cli("check", "--data", options.data)).then(() => true, () => false);
  assert.equal(await unused(), false);
  process.kill(-child.pid, "SIGINT");
  assert.equal(await child.ended(), "running\npaid\n");
  assert.equal(pid(), share, "the share was not restarted");
  await until(unused);
});

test("a share that cannot start says why", async () => {
  const failure = async (options) => (await refusal(world(options).once({})({ id: "k" }), "unavailable")).cause.message;
  assert.match(await failure({ data: scratch(), binary: join(scratch(), "missing") }), /ENOENT; install onceward/);
  assert.match(await failure({ data: scratch(), cluster: "0123456789abcdef" }), /0123456789abcdef/);
});
