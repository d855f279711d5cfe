// How a function or a reconciler says what became of the effect. Any other throw leaves the key in doubt.
import { isPlain } from "./json.js";

/** The work has failed for good, as with a declined card. The message is stored and replayed, and the step is freed. */
export class Final extends Error {
  override name = "Final";
}

/** The effect did not happen and never will, so a retry may run. A timeout proves no such thing. */
export class DidNotRun extends Error {
  override name = "DidNotRun";
}

/** `DidNotRun` for a cause that should pass, such as a rate limit. The call tries again, up to `retries` times. */
export class Transient extends Error {
  override name = "Transient";
}

/** A reconciler returns this if the work was done and its result is empty, which would otherwise prove nothing. */
export class Found<T> {
  constructor(readonly value: T) {}
}

/** Returns a reconciler's result, and throws if it is what a search that has found nothing would give. */
export function resultOf<T>(answer: T | Found<T>): T {
  if (answer instanceof Found) return answer.value;
  if (answer && !((Array.isArray(answer) || isPlain(answer)) && Object.keys(answer).length === 0)) return answer;
  throw new TypeError("it returned nothing; throw DidNotRun for no trace, or return new Found(…) for an empty result");
}

export type Verdict = "final" | "not_run" | "transient" | "in_doubt";

export function verdictOf(thrown: unknown): Verdict {
  if (thrown instanceof Final) return "final";
  if (thrown instanceof Transient) return "transient";
  return thrown instanceof DidNotRun ? "not_run" : "in_doubt";
}

/**
 * Returns a verdict as a plain error, and anything else unchanged. A verdict is about one call's
 * effect. If it left that call, an enclosing function could rethrow it and so release its own key.
 */
export function withoutVerdict(thrown: unknown): unknown {
  if (!(thrown instanceof Error) || verdictOf(thrown) === "in_doubt") return thrown;
  return Object.assign(new Error(thrown.message, "cause" in thrown ? { cause: withoutVerdict(thrown.cause) } : {}), { stack: thrown.stack });
}
