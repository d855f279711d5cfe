// Prints what a wrapped call costs over a bare claim and commit.
//
//   node bench/overhead.js [CALLS [ADDRESS...]]
//
// With no address it uses a temporary directory. The kinds of call take turns, so that a change in
// the machine's load falls on all of them alike.
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "onceward";

const [count = "2000", ...addresses] = process.argv.slice(2);
const calls = Number(count);
if (!Number.isInteger(calls) || calls < 1) throw new Error("usage: node bench/overhead.js [CALLS [ADDRESS...]]");

const data = mkdtempSync(join(tmpdir(), "onceward-bench-"));
const store = new Client(addresses.length > 0 ? addresses : { data });
const [namespace, ttl, receipt] = ["bench", 600_000, { charge: "ch_1", cents: 4200 }];
const pay = store.once({ namespace, ttl, key: ({ invoice }) => invoice }, () => receipt);

const kinds = {
  "claim and commit": async (id) => {
    const key = `bare-${id}`;
    const { record } = await store.claim({ namespace, key, ttl });
    await store.commit({ namespace, key, token: record.token, result: JSON.stringify(receipt) });
  },
  "wrapped call": (invoice) => pay({ invoice, cents: 4200 }),
  "wrapped replay": (invoice) => pay({ invoice, cents: 4200 }),
};

const times = Object.fromEntries(Object.keys(kinds).map((name) => [name, []]));
try {
  for (let i = -Math.ceil(calls / 10); i < calls; i++) { // The calls before 0 warm up.
    const id = randomUUID();
    for (const [name, call] of Object.entries(kinds)) {
      const began = performance.now();
      await call(id);
      if (i >= 0) times[name].push((performance.now() - began) * 1000);
    }
  }
} finally {
  await store.close();
  rmSync(data, { recursive: true });
}

const quantile = (name, q) => Math.round(times[name].sort((a, b) => a - b)[Math.floor(calls * q)]);
console.log(`${calls} calls of each kind, one at a time, on Node ${process.versions.node}`);
for (const name of Object.keys(kinds)) console.log(`${name.padEnd(17)} median ${quantile(name, 0.5)} µs, p99 ${quantile(name, 0.99)} µs`);
console.log(`${"overhead".padEnd(17)} median ${quantile("wrapped call", 0.5) - quantile("claim and commit", 0.5)} µs`);
