import { AsyncLocalStorage } from "node:async_hooks";

/** The successful claim under which a function or a reconciler runs. */
export interface Grant {
  readonly namespace: string;
  readonly key: string;
  /** The fencing token, which is greater for each later grant. */
  readonly token: number;
  /** An idempotency key for the service that you call. It is the same for every grant of the key. */
  readonly downstreamKey: string;
  /** Aborts when the lease is lost, when `timeout` passes, or when the caller gives up and `detach` is off. */
  readonly signal: AbortSignal;
}

/** The reason of a grant's signal when its lease has run out or its key has been taken over. */
export class LeaseLostError extends Error {
  override name = "LeaseLostError";

  constructor(message = "the lease was lost") {
    super(message);
  }
}

export const grants = new AsyncLocalStorage<Grant>();

/** Returns the grant of the wrapped function or reconciler that is running. It throws anywhere else. */
export function currentGrant(): Grant {
  const grant = grants.getStore();
  if (!grant) throw new Error("there is no grant here; call currentGrant inside a function that once has wrapped");
  return grant;
}
