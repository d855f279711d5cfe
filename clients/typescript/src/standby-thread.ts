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

interface Watch {
  renewal: Renewal;
  snapshot: Snapshot;
  /** It is made for the first renewal, since most leases never need one. */
  transport?: Transport;
}

const watched = new Map<number, Watch>();

function watch(id: number, { cells, renew, snapshot }: NonNullable<Order["lease"]>): void {
  const entry: Watch = {
    snapshot,
    renewal: new Renewal(cells, renew, () => (entry.transport ??= new Transport(() => Promise.resolve(entry.snapshot.route), snapshot.pin, snapshot.timeout))),
  };
  watched.set(id, entry);
  entry.renewal.repeat(renew.lease / 2);
}

parentPort?.on("message", ({ id, lease }: Order) => {
  const entry = watched.get(id);
  if (!lease) {
    entry?.renewal.stop();
    watched.delete(id);
  } else if (entry) entry.snapshot = lease.snapshot;
  else watch(id, lease);
});
parentPort?.postMessage("ready");
