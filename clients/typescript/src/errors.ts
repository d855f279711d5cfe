// The errors of a wrapped function. Frameworks hand an error's message to the model, so each message
// says what happened and what to do. What may name hosts or hold secrets is only in the cause.
import { messageOf } from "./notes.js";
import type { StoreRecord } from "./protocol.js";
import { withoutVerdict } from "./verdicts.js";

export type Code =
  | "failed" | "not_kept" | "in_progress" | "in_doubt" | "fenced" | "unrecorded"
  | "not_run" | "step_held" | "mismatch" | "sealed" | "expired" | "unavailable" | "invalid";

/** What is known of a call that failed. */
export interface Failure {
  record?: StoreRecord;
  /** The function's error, or else the store's. */
  cause?: unknown;
  /** Why the function's failure could not be recorded. */
  unrecorded?: unknown;
  value?: unknown;
}

/** The base of every error from a wrapped function. */
export abstract class OnceError extends Error {
  abstract readonly code: Code;
  /** The record as the call last saw it, without its result. */
  readonly record?: Omit<StoreRecord, "result">;
  /** If the function's failure could not be recorded, this is the store's error or a `LeaseLostError`. */
  declare readonly unrecorded?: unknown;
  readonly #value: unknown;

  constructor(message: string, { record, cause, unrecorded, value }: Failure = {}) {
    super(message, cause === undefined ? {} : { cause: withoutVerdict(cause) });
    this.name = new.target.name;
    this.#value = value;
    if (unrecorded) this.unrecorded = unrecorded;
    if (record) {
      const { result, ...rest } = record;
      this.record = rest;
    }
  }

  /** The function's result, for `fenced` and `unrecorded`. Logging the error does not show it. */
  get value(): unknown {
    return this.#value;
  }
}

/** The work ended with `Final`, in this call or an earlier one. The cause has its message. */
export class FailedError extends OnceError { readonly code = "failed"; }
/** The work is done, but its result was not kept. */
export class NotKeptError extends OnceError { readonly code = "not_kept"; }
/** Another call is still running the work. */
export class InProgressError extends OnceError { readonly code = "in_progress"; }
/** The work may have run, and will not run again until it is reconciled. */
export class InDoubtError extends OnceError { readonly code = "in_doubt"; }
/** The function succeeded, but somebody else had taken its key over. */
export class FencedError extends OnceError { readonly code = "fenced"; }
/** The function succeeded, but the store could not be told. */
export class UnrecordedError extends OnceError { readonly code = "unrecorded"; }
/** The function said that it did nothing, or it was never started. */
export class NotRunError extends OnceError { readonly code = "not_run"; }
/** Another key holds the step, and is unfinished or has another input. The record is that key's. */
export class StepHeldError extends OnceError { readonly code = "step_held"; }
/** The key was used with another input or step. */
export class MismatchError extends OnceError { readonly code = "mismatch"; }
/** The key is barred from running. */
export class SealedError extends OnceError { readonly code = "sealed"; }
/** The key is a minted one that the store does not know. */
export class ExpiredError extends OnceError { readonly code = "expired"; }
/** The store gave no answer, or an error. This call ran nothing. */
export class UnavailableError extends OnceError { readonly code = "unavailable"; }
/** The key, the step or the input cannot be used. This call ran nothing. */
export class InvalidError extends OnceError { readonly code = "invalid"; }

const REPEAT = "Wait a little, then repeat the call with the same arguments";

/** Returns the error for a code. `reconciles` says that repeating the call can end a doubt. */
export function errorFor(code: Code, failure: Failure, reconciles = false): OnceError {
  const { record, cause } = failure;
  const key = JSON.stringify(record?.key);
  const doubt = "It is not known whether this action took effect. Do not try it again under another key, or by other means. " + (reconciles
    ? `${REPEAT}, which is safe and will try to get the outcome. If it stays unknown, tell the user.`
    : `Check the outcome with a read-only tool if you can, and tell the user that the key ${key} is in doubt and needs an operator.`);
  const make = (type: new (message: string, failure: Failure) => OnceError, text: string) => new type(`[onceward] ${text}`, failure);
  switch (code) {
    case "failed":
      return make(FailedError, `This action failed for good: ${messageOf(cause)}`);
    case "not_kept":
      return make(NotKeptError, record?.redacted
        ? "This action has already run, and its outcome has been erased. Do not repeat it. Check the outcome with a read-only tool if you can."
        : "This action is already done, but its result was not kept. Do not repeat it. If you need the result, look it up with a read-only tool.");
    case "in_progress":
      return make(InProgressError, `This action is still running, and was not started again. ${REPEAT}, to get its result.`);
    case "in_doubt":
      return make(InDoubtError, doubt);
    case "fenced":
      return make(FencedError, `This action took effect, but another caller had taken over the key ${key}. Do not repeat it. Tell the user to check whether it happened twice.`);
    case "unrecorded":
      return make(UnrecordedError, "This action took effect, but that could not be recorded. Treat it as done, and do not repeat it.");
    case "not_run":
      return make(NotRunError, `This action did not run, so it is safe to try again: ${messageOf(cause)}`);
    case "step_held":
      return make(StepHeldError, `This call was not run: its step runs only once, and an earlier call for it, under the key ${key}, ` + (
        record?.state === "pending" ? "is still running. Wait a little, then repeat that call, to get its result."
          : record?.state === "in_doubt" ? `has no known outcome. ${doubt}`
            : "is done. It had other arguments. Tell the user if it is not what they want."));
    case "mismatch":
      return make(MismatchError, "This call was not run: an earlier call under this key, with other arguments, " +
        (record?.state === "pending" ? "is still running" : record?.state === "in_doubt" ? "may have taken effect" : "HAS RUN") +
        ". If this was a retry, repeat the earlier arguments and keep the key. Use a new key only for a different action.");
    case "sealed":
      return make(SealedError, "Nothing was run: this key has been sealed, and nothing will ever run under it. If the action is still wanted, use a new key.");
    case "expired":
      return make(ExpiredError, "Nothing was run: keys that start with onceward_ are given out by the store, and it does not know this one, or no longer. " +
        "If this is a retry, check whether the action was done. For a new action, use a key that starts otherwise.");
    case "unavailable":
      return make(UnavailableError, `This call was not run, because the record of calls is not available. ${REPEAT}. If that fails too, tell the user.`);
    case "invalid":
      return make(InvalidError, `Nothing was run. Correct this, and call again: ${messageOf(cause)}`);
  }
}
