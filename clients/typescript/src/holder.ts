import { types } from "node:util";
import { downstreamKeyOf } from "./digests.js";
import { grants, LeaseLostError } from "./grant.js";
import { Lease } from "./lease.js";
import type { Operation, StoreRecord } from "./protocol.js";
import type { Store } from "./store.js";
import { within } from "./time.js";
import { verdictOf, withoutVerdict, type Verdict } from "./verdicts.js";

/** A commit or a release is resent for the length of a lease, but for no longer than this. */
const MAX_RESEND_TIME = 30_000;

/** What became of a function or a reconciler. It is `unstarted` if the caller had left or the lease was no good. */
export type Ran<T> = { verdict: "done"; value: T } | { verdict: Verdict | "unstarted"; error: unknown };

interface Timing {
  lease: number;
  grace: number;
  timeout?: number;
}

/**
 * Holds one grant, from its claim until it is committed, released or abandoned. It records the
 * outcome even if the caller has given up, and keeps the lease until it has.
 */
export class Holder {
  /** The record as last seen. */
  record: StoreRecord;
  readonly #store: Store;
  readonly #timing: Timing;
  readonly #lease: Lease;
  readonly held: { namespace: string; key: string; token: number };

  constructor(store: Store, timing: Timing, record: StoreRecord, sent: bigint) {
    this.record = record;
    this.held = { namespace: record.namespace, key: record.key, token: record.token };
    this.#store = store;
    this.#timing = timing;
    this.#lease = new Lease(store.transport, { ...this.held, lease: timing.lease }, sent);
  }

  /**
   * Runs `work` under the grant, unless `check` throws just before. An abort is only passed on to it:
   * a promise cannot be stopped, so its outcome is always awaited.
   */
  async run<T>(work: () => T | PromiseLike<T>, caller: AbortSignal | undefined, check: () => void): Promise<Ran<T>> {
    try {
      await this.#lease.keep(this.#timing.grace);
      caller?.throwIfAborted();
      check();
    } catch (error) {
      return { verdict: "unstarted", error };
    }
    const downstreamKey = downstreamKeyOf(this.held.namespace, this.held.key);
    try {
      const value = await within(this.#timing.timeout, [caller, this.#lease.lost], (signal) => grants.run({ ...this.held, downstreamKey, signal }, async () => work()));
      if (types.isGeneratorObject(value)) throw new TypeError("it returned a generator, so its work is unfinished");
      return { verdict: "done", value };
    } catch (error) {
      return { verdict: verdictOf(error), error: withoutVerdict(error) };
    }
  }

  /** Commits a result. Returns the store's error or a `LeaseLostError` if it could not. */
  commit(result: string, freeStep: boolean): Promise<unknown> {
    return this.#settle({ op: "commit", ...this.held, result, freeStep });
  }

  /** Releases the key. Returns the store's error or a `LeaseLostError` if it could not. */
  release(note: string): Promise<unknown> {
    return this.#settle({ op: "release", ...this.held, note });
  }

  /** Puts the key in doubt. If that fails, the key falls into doubt anyway when its lease ends, and only the note is lost. */
  async abandon(note: string): Promise<void> {
    await this.#lease.drain();
    await this.#store.do({ op: "abandon", ...this.held, note }).then(({ record }) => (this.record = record), () => undefined);
  }

  /** Ends the renewals. Whoever makes a holder must call it, whatever else happens. */
  stop(): void {
    this.#lease.stop();
  }

  async #settle(operation: Operation): Promise<unknown> {
    try {
      const timeout = Math.max(Math.min(this.#timing.lease, MAX_RESEND_TIME), this.#store.transport.timeout);
      const { outcome, record } = await this.#store.do(operation, { timeout });
      this.record = record;
      return outcome === "ok" ? undefined : new LeaseLostError();
    } catch (error) {
      return error;
    }
  }
}
