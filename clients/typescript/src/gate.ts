import { MAX_QUEUED } from "./limits.js";
import { StoreError } from "./protocol.js";
import { abortable, within } from "./time.js";

/** Limits how many calls are under way. `fetch` would otherwise open a connection for each of a burst. */
export class Gate {
  #free: number;
  #lastAnswer = -Infinity;
  readonly #queue = new Set<() => void>();

  constructor(size: number) {
    this.#free = size;
  }

  /** Waits for a turn, which the caller must then end with `leave`. It gives up once `ms` pass with no call answered, so a long queue that moves fails nobody. */
  async enter(ms: number, signal?: AbortSignal): Promise<void> {
    if (this.#free > 0) {
      this.#free--;
      return;
    }
    if (this.#queue.size >= MAX_QUEUED) throw new StoreError("overloaded", "no", `${MAX_QUEUED} calls are already queued in this client`);
    let admit!: () => void;
    const turn = new Promise<void>((resolve) => this.#queue.add((admit = resolve)));
    for (let left = ms; ;) {
      try {
        await within(left, [signal], (limit) => abortable(turn, limit));
        return;
      } catch (cause) {
        left = this.#lastAnswer + ms - performance.now();
        if (left > 0 && !signal?.aborted) continue;
        if (!this.#queue.delete(admit)) this.leave(false); // The turn came just as the caller gave up.
        throw new StoreError("unavailable", "no", "the call ended while it was queued in this client", { cause });
      }
    }
  }

  leave(answered: boolean): void {
    if (answered) this.#lastAnswer = performance.now();
    const [admit] = this.#queue;
    if (!admit) this.#free++;
    else if (this.#queue.delete(admit)) admit();
  }
}
