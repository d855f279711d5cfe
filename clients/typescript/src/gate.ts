import { MAX_QUEUED } from "./limits.js";
import { StoreError } from "./protocol.js";
import { abortable, within } from "./time.js";

/** Limits how many calls are under way. `fetch` would otherwise open a connection for each of a burst. */
export class Gate {
  #free: number;
  readonly #queue = new Set<() => void>();

  constructor(size: number) {
    this.#free = size;
  }

  /** Waits up to `ms` for a turn, which the caller must then end with `leave`. */
  async enter(ms: number, signal?: AbortSignal): Promise<void> {
    if (this.#free > 0) {
      this.#free--;
      return;
    }
    if (this.#queue.size >= MAX_QUEUED) throw new StoreError("overloaded", "no", `${MAX_QUEUED} calls are already queued in this client`);
    let admit!: () => void;
    const turn = new Promise<void>((resolve) => this.#queue.add((admit = resolve)));
    try {
      await within(ms, [signal], (limit) => abortable(turn, limit));
    } catch (cause) {
      if (!this.#queue.delete(admit)) this.leave(); // The turn came just as the caller gave up.
      throw new StoreError("unavailable", "no", "the call ended while it was queued in this client", { cause });
    }
  }

  leave(): void {
    const [admit] = this.#queue;
    if (!admit) this.#free++;
    else if (this.#queue.delete(admit)) admit();
  }
}
