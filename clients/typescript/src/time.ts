// Timers and cancellation.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

/** Calls `then` when the signal aborts, at once if it already has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, then: (reason: unknown) => void): () => void {
  const listener = () => then(signal?.reason);
  if (signal?.aborted) listener();
  else if (signal) {
    setMaxListeners(0, signal); // Any number of calls may share a signal, which Node would report as a leak.
    signal.addEventListener("abort", listener, { once: true });
  }
  return () => signal?.removeEventListener("abort", listener);
}

/** Runs `work` with a signal that aborts when any of `parents` does, or after `ms` if that is given. */
export async function within<T>(ms: number | undefined, parents: (AbortSignal | undefined)[], work: (signal: AbortSignal) => T): Promise<Awaited<T>> {
  const limit = new AbortController();
  const timer = ms === undefined ? undefined : setTimeout(() => limit.abort(new DOMException(`timed out after ${Math.round(ms)} ms`, "TimeoutError")), ms);
  const stops = parents.map((parent) => onAbort(parent, (reason) => limit.abort(reason)));
  try {
    return await work(limit.signal);
  } finally {
    clearTimeout(timer);
    for (const stop of stops) stop();
  }
}

/** Settles as `promise` does, unless the signal aborts first. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => void promise.then(resolve, reject).finally(onAbort(signal, reject)));
}

/**
 * Makes the pause that follows `n` earlier ones. It starts at `first` and doubles up to `longest`,
 * with jitter so that callers who failed together do not retry together. It ends early on an abort.
 */
export async function backOff(first: number, longest: number, n: number, options: { signal?: AbortSignal; ref?: boolean }): Promise<void> {
  const ms = Math.max(first, Math.min(first * 2 ** n, longest)) * (1 - Math.random() / 2);
  await sleep(ms, undefined, options).catch(() => undefined);
}
