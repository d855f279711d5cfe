// The standby thread. It renews a lease that is half spent, which happens when the main thread,
// whose turn comes at a third, is blocked.
import { parentPort } from "node:worker_threads";
import { Renewal, type Renew } from "./renewal.js";
import { Transport, type Snapshot } from "./transport.js";

/** Starts to watch a lease, or updates the route for it. With only an id, it ends the watch. */
export interface Order {
  id: number;
  lease?: { cells: BigInt64Array; renew: Renew; snapshot: Snapshot };
}

/** A client's leases share one transport, so that together they keep to its limit on requests. */
interface Shared {
  snapshot: Snapshot;
  leases: number;
  /** It is made for the first renewal, since most leases never need one. */
  transport?: Transport;
}

const clients = new Map<number, Shared>();
const watched = new Map<number, { renewal: Renewal; shared: Shared }>();

function watch(id: number, { cells, renew, snapshot }: NonNullable<Order["lease"]>): void {
  const shared = clients.get(snapshot.client) ?? { snapshot, leases: 0 };
  clients.set(snapshot.client, shared);
  shared.snapshot = snapshot;
  if (watched.has(id)) return;
  shared.leases++;
  const renewal = new Renewal(cells, renew, () => (shared.transport ??= new Transport(() => Promise.resolve(shared.snapshot.route), snapshot.pin, snapshot.timeout)));
  watched.set(id, { renewal, shared });
  renewal.repeat(renew.lease / 2);
}

function unwatch(id: number): void {
  const entry = watched.get(id);
  if (!entry) return;
  entry.renewal.stop();
  watched.delete(id);
  if (--entry.shared.leases === 0) clients.delete(entry.shared.snapshot.client);
}

parentPort?.on("message", ({ id, lease }: Order) => (lease ? watch(id, lease) : unwatch(id)));
parentPort?.postMessage("ready");
