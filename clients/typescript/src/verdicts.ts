// The errors by which a function says what became of its effect. Any other throw leaves its key in doubt.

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
