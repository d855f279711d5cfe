// The renewal of one lease, as both the main thread and the standby thread run it. They share the
// lease's state, so the standby sends nothing while the main thread keeps up.
import { answerOf } from "./store.js";
import type { Operations } from "./protocol.js";
import type { Transport } from "./transport.js";

export type Renew = Operations["renew"] & { lease: number };

/** The cells of the shared state: when the last good renewal was sent, whether renewals have stopped, and how many are under way. */
const [RENEWED, STOPPED, SENDING] = [0, 1, 2];

/** Returns the time on a monotonic clock that all threads share. */
export const now = (): bigint => process.hrtime.bigint();

export function newCells(sent: bigint): BigInt64Array {
  const cells = new BigInt64Array(new SharedArrayBuffer(3 * BigInt64Array.BYTES_PER_ELEMENT));
  cells[RENEWED] = sent;
  return cells;
}

export class Renewal {
  #timer?: NodeJS.Timeout;

  constructor(readonly cells: BigInt64Array, readonly renew: Renew, readonly transport: () => Transport) {}

  /** Returns the lease's age in milliseconds. It counts from when its request was sent, so the lease ends here no later than in the store. */
  age(): number {
    return Number(now() - Atomics.load(this.cells, RENEWED)) / 1e6;
  }

  stopped(): boolean {
    return Atomics.load(this.cells, STOPPED) !== 0n;
  }

  sending(): boolean {
    return Atomics.load(this.cells, SENDING) !== 0n;
  }

  /** Renews the lease once, and reports whether the token still holds the key. */
  async send(background: boolean): Promise<boolean> {
    // The count rises before the check, so a thread that stops renewals and then sees none under way knows that none will start.
    Atomics.add(this.cells, SENDING, 1n);
    try {
      if (this.stopped()) return false;
      const sent = now();
      const [result] = await this.transport().send({ op: "renew", ...this.renew }, { background });
      if (answerOf(result).outcome !== "ok") return false;
      if (sent > Atomics.load(this.cells, RENEWED)) Atomics.store(this.cells, RENEWED, sent);
      return true;
    } finally {
      Atomics.sub(this.cells, SENDING, 1n);
    }
  }

  /**
   * Renews the lease whenever it is `period` old, and tells `report` each answer. It goes on after
   * the lease has run out, because a renewal that succeeds takes the key back out of doubt.
   */
  repeat(period: number, report?: (held: boolean) => void, pause = period - this.age()): void {
    if (this.stopped()) return;
    this.#timer = setTimeout(() => {
      if (this.age() < period) this.repeat(period, report);
      else this.send(true).then((held) => {
        if (held) this.repeat(period, report);
        if (!this.stopped()) report?.(held);
      }, () => this.repeat(period, report, Math.min(this.renew.lease / 10, 1000)));
    }, Math.max(pause, 0));
  }

  stop(): void {
    Atomics.store(this.cells, STOPPED, 1n);
    clearTimeout(this.#timer);
  }
}
