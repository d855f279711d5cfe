// Runs operations, and withdraws a claim whose reply never came.
//
// Such a claim may have been granted, but its caller will not run the effect. Left alone, it would
// block its key for a lease and then be in doubt. A withdrawal is best effort: if it fails, the key
// falls into doubt, which is safe.
import { randomUUID } from "node:crypto";
import { MAX_TTL, MAX_WITHDRAWALS } from "./limits.js";
import { StoreError, type Answer, type Operation, type Operations } from "./protocol.js";
import { abortable, within } from "./time.js";
import type { SendOptions, Transport } from "./transport.js";

const WITHDRAWAL_TIMEOUT = 30_000;
const WITHDRAWAL_GRACE = 1000;
/** A long wait is split into several requests, so that a silent node is noticed. */
const WAIT_PER_REQUEST = 2000;

export class Store {
  readonly #withdrawals = new Set<Promise<unknown>>();
  readonly #closed = new AbortController();

  constructor(readonly transport: Transport) {}

  async do(operation: Operation, options?: SendOptions): Promise<Answer> {
    return answerOf((await this.execute(operation, options))[0]);
  }

  async lookup({ wait = 0, ...named }: Operations["lookup"], options?: SendOptions): Promise<Answer> {
    if (!(Number.isFinite(wait) && wait >= 0 && wait <= MAX_TTL)) throw new StoreError("invalid", "no", `wait: must be a number of milliseconds, from 0 to ${MAX_TTL}`);
    for (const end = performance.now() + wait; ;) {
      const left = Math.max(end - performance.now(), 0);
      const answer = await this.do({ ...named, op: "lookup", wait: Math.min(left, WAIT_PER_REQUEST) }, options);
      if (answer.record.state !== "pending" || left <= WAIT_PER_REQUEST) return answer;
    }
  }

  /** Runs one operation, or an array of them as a batch. */
  async execute(call: Operation | Operation[], options?: SendOptions): Promise<(Answer | StoreError)[]> {
    if (this.#closed.signal.aborted) throw new StoreError("unavailable", "no", "the client is closed");
    const prepared = Array.isArray(call) ? call.map(withAttempt) : withAttempt(call);
    const withdraw = (resultOf: (i: number) => unknown) => [call].flat().forEach((given, i) => {
      const result = resultOf(i);
      // A caller that chose the attempt may mean to resend it. Releasing a takeover would say that the earlier run did nothing.
      if (result instanceof StoreError && result.applied !== "no" && given.op === "claim" && !given.attempt && !given.takeover) {
        this.#withdraw([prepared].flat()[i] as Operations["claim"]);
      }
    });
    try {
      const results = await this.transport.send(prepared, options);
      withdraw((i) => results[i]);
      return results;
    } catch (error) {
      withdraw(() => error);
      throw error;
    }
  }

  #withdraw({ namespace, key, step, attempt }: Operations["claim"]): void {
    if (this.#withdrawals.size >= MAX_WITHDRAWALS) return;
    const sending = this.transport
      .send({ op: "release", namespace, attempt, ...(key ? { key } : { step }) }, { signal: this.#closed.signal, timeout: WITHDRAWAL_TIMEOUT, background: true })
      .catch(() => undefined)
      .finally(() => this.#withdrawals.delete(sending));
    this.#withdrawals.add(sending);
  }

  /** Gives the withdrawals under way a moment to finish, and refuses later operations. */
  async close(): Promise<void> {
    await within(WITHDRAWAL_GRACE, [], (limit) => abortable(Promise.all(this.#withdrawals), limit)).catch(() => undefined);
    this.#closed.abort();
  }
}

function withAttempt(operation: Operation): Operation {
  return operation.op === "claim" || operation.op === "mark" ? { ...operation, attempt: operation.attempt ?? randomUUID() } : operation;
}

/** Returns the answer to one operation, or throws the error that it got instead. */
export function answerOf(result: Answer | StoreError | undefined): Answer {
  if (result instanceof StoreError) throw result;
  if (!result) throw new StoreError("unavailable", "unknown", "the reply has too few answers");
  return result;
}
