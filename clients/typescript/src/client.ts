import { types } from "node:util";
import { Call, type Result } from "./call.js";
import { checkDuration } from "./check.js";
import { errorFor, type Code } from "./errors.js";
import { grants } from "./grant.js";
import { isPlain } from "./json.js";
import { DAY } from "./limits.js";
import { requestOf, signalIn, withDefaults, type OnceOptions, type Request, type Settings } from "./options.js";
import { StoreError, type Answer, type Operation, type Operations } from "./protocol.js";
import { locateServers, type ServerOptions } from "./servers.js";
import { Share, type DirectoryOptions } from "./share.js";
import { startStandby } from "./standby.js";
import { Store } from "./store.js";
import { TracedTransport } from "./traced-transport.js";
import { traced } from "./tracing.js";

export interface CallOptions {
  signal?: AbortSignal;
}

/** A function that is safe to retry. It rejects only with a `OnceError`. */
export interface Wrapped<Args extends unknown[], T> {
  (...args: Args): Promise<T>;
  /** Makes the same call, and also says under which key the work is recorded and whether it was replayed. */
  detailed(...args: Args): Promise<Result<T>>;
}

/** `NoInfer` for a tuple that is spread, which `NoInfer` itself would not let the compiler see into. */
type Uninferred<L> = [L][L extends unknown ? 0 : never];

/**
 * A connection to a store. Share one among all your calls. It connects when it is first used, and
 * does not keep the process alive while it is idle.
 *
 * The methods from `claim` to `batch` are the store's own operations. A refusal is an outcome in
 * their answer, and any other failure is a `StoreError`.
 */
export class Client {
  readonly #store: Store;
  readonly #share?: Share;
  readonly #calls = new Set<Promise<unknown>>();
  #closing?: Promise<void>;

  /** Uses a server, or the nodes of a cluster. Give all of them, to survive the loss of any. */
  constructor(addresses: string | readonly string[], options?: ServerOptions);
  /** Uses a data directory, with no server. */
  constructor(options: DirectoryOptions);
  constructor(target: string | readonly string[] | DirectoryOptions, options?: ServerOptions) {
    const directory = isPlain(target) ? (target as unknown as DirectoryOptions) : undefined;
    if (directory && options) throw new TypeError("options: give them in the same object as data");
    const { timeout = 5000, cluster } = directory ?? options ?? {};
    checkDuration("timeout", timeout, 1, DAY);
    if (cluster !== undefined && !/^[!-~]+$/.test(cluster)) throw new TypeError("cluster: must be the store's id, as onceward status shows it");
    const pin = { cluster };
    const share = (this.#share = directory && new Share(directory, pin));
    this.#store = new Store(new TracedTransport(share ? () => share.locate() : locateServers([target].flat(), options ?? {}), pin, timeout));
  }

  /**
   * Wraps `fn` so that it runs once for each key or step. A retry gets the first call's result, and
   * a duplicate waits for it. If `fn` throws anything but `Final`, `DidNotRun` or `Transient`, it may
   * have had its effect, so it does not run again until its key is reconciled.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- A function that declares no type for its argument must still compile.
  once<I = any, Later extends unknown[] = [], T = unknown>(
    options: OnceOptions<I, NoInfer<T>, Uninferred<Later>>,
    fn: (argument: I, ...later: Later) => T | PromiseLike<T>,
  ): Wrapped<[argument: I, ...later: Later], T> & (unknown extends I ? Wrapped<[], T> : unknown);
  once<I, T>(options: OnceOptions<I, T>, fn: (argument: I, ...later: unknown[]) => T | PromiseLike<T>): Wrapped<[I, ...unknown[]], T> {
    const settings = withDefaults(options);
    if (typeof fn !== "function" || types.isGeneratorFunction(fn)) {
      throw new TypeError("fn: must be a function, and not a generator, whose work would start only after its key was committed");
    }
    const call = (self: unknown, args: [I, ...unknown[]]) => {
      const running = this.#call(settings, args, () => fn.apply(self, args)).finally(() => this.#calls.delete(running));
      this.#calls.add(running);
      return running;
    };
    async function wrapped(this: unknown, ...args: [I, ...unknown[]]): Promise<T> {
      return (await call(this, args)).value;
    }
    Object.defineProperties(wrapped, { name: { value: fn.name }, length: { value: fn.length } });
    return Object.assign(wrapped, fn, { detailed: (...args: [I, ...unknown[]]) => call(undefined, args) });
  }

  async #call<I, T>(settings: Settings<I, T>, args: [I, ...unknown[]], work: () => T | PromiseLike<T>): Promise<Result<T>> {
    const refuse = (code: Code, cause: unknown) => traced("do", "INTERNAL", settings.namespace, (span) => {
      span?.describe({ outcome: "refusal", code });
      return Promise.reject(errorFor(code, { cause }));
    });
    // A function that close is waiting for may need its nested calls to finish.
    if (this.#closing && !grants.getStore()) return refuse("unavailable", new StoreError("unavailable", "no", "the client is closed"));
    let request: Request;
    try { // This comes before any wait, in which the caller could change its arguments.
      request = requestOf(settings, args);
    } catch (cause) {
      return refuse("invalid", cause);
    }
    await startStandby();
    return traced("do", "INTERNAL", settings.namespace, (span) => new Call(this.#store, settings, request, args, work, signalIn(args.slice(1)), span).result());
  }

  /** Asks for the right to run an effect. Run it only if the outcome is `claimed`. */
  claim(fields: Operations["claim"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "claim" }, { signal });
  }

  /** Stores the result of an effect that ran. */
  commit(fields: Operations["commit"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "commit" }, { signal });
  }

  /** Reads the record of a key or a step. With `wait`, the answer is held back while the record is pending. */
  lookup(fields: Operations["lookup"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.lookup(fields, { signal });
  }

  /** Extends a lease. */
  renew(fields: Operations["renew"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "renew" }, { signal });
  }

  /** Says that you cannot tell whether the effect ran. */
  abandon(fields: Operations["abandon"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "abandon" }, { signal });
  }

  /** Says that the effect did not run, and frees the key. */
  release(fields: Operations["release"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "release" }, { signal });
  }

  /** Makes sure that a key has not run and never will. */
  seal(fields: Operations["seal"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "seal" }, { signal });
  }

  /** Claims and commits in one write. */
  mark(fields: Operations["mark"], { signal }: CallOptions = {}): Promise<Answer> {
    return this.#store.do({ ...fields, op: "mark" }, { signal });
  }

  /** Applies operations in order. It is not a transaction: one that fails gets an error in its place. */
  batch(operations: readonly Operation[], { signal }: CallOptions = {}): Promise<(Answer | StoreError)[]> {
    return this.#store.execute([...operations], { signal });
  }

  /** Refuses new calls, waits until the wrapped calls under way have recorded their outcomes, and lets go of the store. */
  close(): Promise<void> {
    return (this.#closing ??= (async () => {
      while (this.#calls.size > 0) await Promise.allSettled(this.#calls);
      await this.#store.close();
      await this.#share?.close();
    })());
  }
}
