// Pays every invoice, as race_test.go describes.
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Client, currentGrant, DidNotRun, OnceError } from "onceward";

const [addresses, bank, first, count] = process.argv.slice(2);
const store = new Client(addresses.split(","));

async function ask(method, query) {
  const text = await (await fetch(`${bank}?${new URLSearchParams(query)}`, { method })).text();
  const [, transfer, cents] = text.match(/"transfer":(\d+),"cents":(\d+)/) ?? [];
  return transfer && { transfer: Number(transfer), cents: BigInt(cents) };
}

const pay = store.once({
  namespace: "billing", key: ({ idempotencyKey }) => idempotencyKey, step: ({ invoice }) => `${invoice}/pay`, lease: 2000, settle: 500, wait: 0,
  async reconcile({ downstreamKey }) {
    const found = await ask("GET", { reference: downstreamKey });
    if (!found) throw new DidNotRun("no such transfer");
    return found;
  },
}, ({ invoice }) => ask("POST", { invoice, reference: currentGrant().downstreamKey }));

for (let left = Array.from({ length: count }, (_, i) => (Number(first) + i) % count); left.length > 0; await setTimeout(100)) {
  const invoices = left.values();
  left = [];
  await Promise.all([1, 2, 3, 4].map(async () => {
    for (const n of invoices) {
      try {
        const receipt = await pay({ rate: 1, invoice: `café-${n}`, cents: 2n ** 53n + 1n, idempotencyKey: randomUUID() });
        console.log(`paid café-${n} ${receipt.transfer} ${receipt.cents}`);
      } catch (error) {
        if (!(error instanceof OnceError)) throw error;
        left.push(n);
      }
    }
  }));
}
