import { setTimeout as sleep } from "node:timers/promises";
import { LeaseLostError } from "./grant.js";
import { newCells, Renewal, type Renew } from "./renewal.js";
import { tellStandby } from "./standby.js";
import type { Transport } from "./transport.js";

let lastID = 0;

/** Keeps a grant alive. Work that ends within a third of its lease costs no renewal. */
export class Lease {
  readonly #id = ++lastID;
  readonly #lost = new AbortController();
  readonly #transport: Transport;
  readonly #renewal: Renewal;
  #expiry?: NodeJS.Timeout;

  /** `sent` is when the claim was sent; the lease cannot have begun earlier. */
  constructor(transport: Transport, renew: Renew, sent: bigint) {
    this.#transport = transport;
    this.#renewal = new Renewal(newCells(sent), renew, () => transport);
  }

  /** Aborts when the key is taken over, or when a whole lease and its grace pass with no renewal. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Starts the renewals, and throws if the lease is not good enough to start work under. */
  async keep(grace: number): Promise<void> {
    const renewal = this.#renewal;
    const { lease } = renewal.renew;
    if (renewal.age() > (lease * 2) / 3) { // The claim was slow and used up most of the lease, so renew first.
      if (!(await renewal.send(false))) throw new LeaseLostError();
      if (renewal.age() >= lease) throw new LeaseLostError(`the lease lasts ${lease} ms, and the store took longer to answer`);
    }
    this.#inform();
    renewal.repeat(lease / 3, (held) => (held ? this.#inform() : this.#lost.abort(new LeaseLostError())));
    this.#expire(lease + grace);
  }

  /** Gives the standby the lease with the latest route, whose address or token may have changed. */
  #inform(): void {
    const { cells, renew } = this.#renewal;
    tellStandby({ id: this.#id, lease: { cells, renew, snapshot: this.#transport.snapshot() } });
  }

  #expire(limit: number): void {
    const left = limit - this.#renewal.age();
    if (left > 0) this.#expiry = setTimeout(() => this.#expire(limit), left);
    else this.#lost.abort(new LeaseLostError());
  }

  stop(): void {
    if (this.#renewal.stopped()) return;
    this.#renewal.stop();
    clearTimeout(this.#expiry);
    tellStandby({ id: this.#id });
  }

  /** Stops, and waits for a renewal under way, which could otherwise reach the store after an abandon and undo it. */
  async drain(): Promise<void> {
    this.stop();
    for (const end = performance.now() + 2 * this.#transport.timeout; this.#renewal.sending() && performance.now() < end;) await sleep(2);
  }
}
