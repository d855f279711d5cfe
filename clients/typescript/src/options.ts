// The options of `once`, and the request that they make of a call's arguments.
import { checkDuration, checkNoOthers, checkType } from "./check.js";
import { fingerprintOf } from "./digests.js";
import { isPlain, members, type Json } from "./json.js";
import { DAY, MAX_TTL } from "./limits.js";
import type { StoreRecord } from "./protocol.js";
import type { Found } from "./verdicts.js";

/** A record in doubt, as it was before the reconciler took it over. */
export interface DoubtedRecord extends StoreRecord {
  /** The key that the run in doubt had for the service that it called. */
  downstreamKey: string;
}

/** How to run a function whose arguments are an `I` and then `Later`, and whose result is a `T`. Durations are in milliseconds. */
export interface OnceOptions<I, T, Later extends unknown[] = unknown[]> {
  namespace: string;
  /** The idempotency key, which must be the same on every retry and name no other action. Give this, `step` or both. */
  key?: (argument: I, ...later: Later) => string;
  /** The business step, such as "order-7/pay". It catches a retry that comes under a fresh key. */
  step?: (argument: I, ...later: Later) => string;
  /** What must be the same on a retry. The default is the first argument, without `idempotency_key` and `idempotencyKey`. */
  input?: (argument: I, ...later: Later) => unknown;
  /** A digest of your own, in place of the input's. */
  fingerprint?: (argument: I, ...later: Later) => string;
  /** Stored in the record, for whoever may have to settle the key. */
  note?: string | ((argument: I, ...later: Later) => string);
  /**
   * Finds out what became of a run in doubt, and causes no effect itself. It returns the result, or
   * throws `Final`, or `DidNotRun` if there is no trace. Any other throw leaves the key in doubt,
   * and so does an empty result that is not inside a `Found`.
   */
  reconcile?: (record: DoubtedRecord, argument: I, ...later: Later) => T | Found<T> | PromiseLike<T | Found<T>>;
  /** Runs the function again when the key is in doubt. Set it only if that is harmless. */
  rerun?: boolean;
  /** Rebuilds a result from its JSON, for one that holds a Date, a bigint or an instance of a class. */
  restore?: (json: Json) => T;
  /** How soon after a crash the key falls into doubt. The default is 30 s. */
  lease?: number;
  /** How long the result is kept. A later retry runs again. The default is 24 h. */
  ttl?: number;
  /** How long a duplicate waits for an original that is still running. The default is 10 s, and 0 is no wait. */
  wait?: number;
  /** How long a run must have been silent before a reconciler's `DidNotRun` is believed. The default is 5 min. */
  settle?: number;
  /** Aborts the grant's signal after this long. */
  timeout?: number;
  /** Keeps the grant's signal from aborting when the caller's does. */
  detach?: boolean;
  /** Delays the abort of the grant's signal after a lease that could not be renewed has run out. */
  grace?: number;
  /** How many more times to try after `Transient`. */
  retries?: number;
  /** The first pause before such a retry. It doubles, up to 10 s. The default is 100 ms. */
  backoff?: number;
}

export type Settings<I, T> = OnceOptions<I, T> & Record<"lease" | "ttl" | "wait" | "settle" | "grace" | "retries" | "backoff", number>;

/** What one call claims. */
export interface Request {
  key?: string;
  step?: string;
  fingerprint: string;
  note?: string;
}

/** Checks the options, and fills in their defaults. */
export function withDefaults<I, T>(options: OnceOptions<I, T>): Settings<I, T> {
  const {
    namespace, key, step, input, fingerprint, note, reconcile, rerun, restore, timeout, detach,
    lease = 30_000, ttl = DAY, wait = 10_000, settle = 300_000, grace = 0, retries = 0, backoff = 100, ...others
  } = options;
  checkNoOthers(others);
  checkType("string", { namespace, note: typeof note === "function" ? "" : note });
  checkType("function", { key, step, input, fingerprint, reconcile, restore });
  checkType("boolean", { rerun, detach });
  if (!namespace) throw new TypeError("namespace: required");
  if (!key && !step) throw new TypeError("key: required, unless a step is given");
  if (input && fingerprint) throw new TypeError("input and fingerprint: give one, not both");
  if (rerun && reconcile) throw new TypeError("rerun and reconcile: give one, not both");
  if (!Number.isSafeInteger(retries) || retries < 0) throw new TypeError("retries: must be a whole number, and not negative");
  for (const [name, ms] of Object.entries({ lease, timeout, backoff })) checkDuration(name, ms, 1, DAY);
  for (const [name, ms] of Object.entries({ ttl, settle })) checkDuration(name, ms, 1, MAX_TTL);
  checkDuration("wait", wait, 0, MAX_TTL);
  checkDuration("grace", grace, 0, DAY);
  return { ...options, lease, ttl, wait, settle, grace, retries, backoff };
}

/** What a template literal makes of a missing field, an object or a failed conversion. */
const ACCIDENT = /undefined|\[object \w*|Invalid Date|(?<![a-zA-Z\d])(?:null|NaN)(?![a-zA-Z\d])/;

function checkText(what: string, text: unknown): string {
  if (typeof text !== "string" || !text.trim()) throw new TypeError(`the ${what} must be a string that is not empty`);
  return text;
}

function checkName(what: string, name: unknown): string {
  const text = checkText(what, name);
  const accident = ACCIDENT.exec(text);
  if (accident) throw new TypeError(`the ${what} has "${accident[0]}" in it, so a field is missing or is not text, and unrelated calls would share the ${what}`);
  return text;
}

function defaultInput(argument: unknown, ...later: unknown[]): unknown {
  if (!later.every(isContext)) throw new TypeError("only the first argument is the input, so a change to a later one would go unnoticed; pass one object, or give the option input");
  if (!isPlain(argument)) return argument;
  const { idempotency_key, idempotencyKey, ...input } = argument;
  return members(input).length > 0 ? input : undefined;
}

/** Reports whether an argument says nothing of the action: it is a signal, or what the Vercel AI SDK or the MCP SDK passes to a tool. */
function isContext(argument: unknown): boolean {
  if (argument === undefined || argument instanceof AbortSignal) return true;
  if (!isPlain(argument)) return false;
  return ["toolCallId", "mcpReq", "sendNotification"].some((name) => name in argument) || members(argument).every(([, value]) => value instanceof AbortSignal);
}

/** Returns what a call claims, and throws if its arguments cannot name an action. */
export function requestOf<I, T>(options: OnceOptions<I, T>, args: [I, ...unknown[]]): Request {
  const { key, note } = options;
  const request = { key: key && checkName("key", key(...args)), ...actionOf(options, args), note: typeof note === "function" ? note(...args) : note };
  checkType("string", { note: request.note });
  return request;
}

function actionOf<I, T>({ step, input = defaultInput, fingerprint }: OnceOptions<I, T>, args: [I, ...unknown[]]): Pick<Request, "step" | "fingerprint"> {
  return {
    step: step && checkName("step", step(...args)),
    fingerprint: fingerprint ? checkText("fingerprint", fingerprint(...args)) : fingerprintOf(input(...args)),
  };
}

/** Throws if the caller has changed its arguments while the claim was under way. Another action would otherwise be recorded as this one. */
export function checkUnchanged<I, T>(options: OnceOptions<I, T>, args: [I, ...unknown[]], claimed: Request): void {
  const { step, fingerprint } = actionOf(options, args);
  if (step !== claimed.step || fingerprint !== claimed.fingerprint) throw new TypeError("its argument was changed after the call was made; give each call an object of its own");
}

/** Finds the caller's signal among the later arguments: bare, or where the Vercel AI SDK or either version of the MCP SDK puts it. */
export function signalIn(later: unknown[]): AbortSignal | undefined {
  return (later as ({ abortSignal?: unknown; signal?: unknown; mcpReq?: { signal?: unknown } } | undefined)[])
    .flatMap((argument) => [argument, argument?.abortSignal, argument?.signal, argument?.mcpReq?.signal])
    .find((candidate) => candidate instanceof AbortSignal);
}
