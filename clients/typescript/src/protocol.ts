// The operations and answers of docs/contract.md, and their form in the HTTP API.
import { STRING } from "./json.js";

export type State = "absent" | "pending" | "in_doubt" | "committed" | "released" | "sealed";

/** Only `claimed` permits the effect. Treat an outcome that you do not know as a refusal. */
export type Outcome = "claimed" | "ok" | "replay" | "in_progress" | "in_doubt" | "step_held" | "stale" | "mismatch" | "sealed" | "expired";

/** What the store knows of a key. Text that does not apply is empty, and a token is 0. */
export interface StoreRecord {
  namespace: string;
  key: string;
  state: State;
  fingerprint: string;
  step: string;
  token: number;
  attempts: number;
  note: string;
  result?: Uint8Array;
  redacted: boolean;
  /** The span of the call that was granted the key, in the W3C's form, if that call was traced. */
  traceparent: string;
  createdAt?: Date;
  updatedAt?: Date;
  leaseUntil?: Date;
  expiresAt?: Date;
  inDoubtSince?: Date;
  quietSince?: Date;
}

export interface Answer {
  outcome: Outcome;
  record: StoreRecord;
  /** The store's time. Measure the record's times against it, and not against your own clock. */
  now: Date;
}

interface Named { namespace?: string; key?: string; step?: string }
interface Held { namespace?: string; key: string; token: number }
interface Creating extends Named { fingerprint?: string; ttl?: number; attempt?: string; note?: string; traceparent?: string }

/** The fields of each operation. Durations are in milliseconds, and a result that is text is stored as UTF-8. */
export interface Operations {
  claim: Creating & { lease?: number; takeover?: number; reconcile?: boolean };
  commit: Held & { result?: Uint8Array | string; freeStep?: boolean; note?: string };
  lookup: Named & { wait?: number };
  renew: Held & { lease?: number };
  abandon: Held & { note?: string };
  release: Named & { token?: number; attempt?: string; note?: string };
  seal: { namespace?: string; key: string; token?: number; ttl?: number; note?: string };
  mark: Creating & { key: string; result?: Uint8Array | string };
}

export type Operation = { [Name in keyof Operations]: { op: Name } & Operations[Name] }[keyof Operations];

/** The error of an operation. The contract lists the codes, such as `unavailable` and `invalid`. */
export class StoreError extends Error {
  override name = "StoreError";

  constructor(readonly code: string, readonly applied: "no" | "unknown", readonly detail: string, options?: ErrorOptions) {
    super(`${code}: ${detail} (${applied === "no" ? "nothing was changed" : "it may have taken effect"})`, options);
  }
}

export type Problem = Pick<StoreError, "code" | "applied" | "detail">;

type Times = Partial<Record<"created_at" | "updated_at" | "lease_until" | "expires_at" | "in_doubt_since" | "quiet_since", string>>;

export interface WireAnswer {
  outcome: Outcome;
  now: string;
  record: Pick<StoreRecord, "namespace" | "state"> & Partial<Omit<StoreRecord, "result">> & Times & { result?: string; result_base64?: string };
}

export type Reply = WireAnswer | Problem | { results: (WireAnswer | { error: Problem })[] };

/** Returns an operation's fields as the server reads them. It refuses those that it does not know. */
export function toWire(operation: object): object {
  return Object.fromEntries(Object.entries(operation).map(([name, value]: [string, unknown]) => {
    if (value === undefined) return [name, value];
    if (name === "result") {
      if (typeof value === "string" || ArrayBuffer.isView(value)) return ["result_base64", Buffer.from(value as Uint8Array).toString("base64")];
      throw new StoreError("invalid", "no", "result: must be a string or a Uint8Array");
    }
    if (typeof value === "number" && ["lease", "ttl", "wait"].includes(name)) return [name, `${value.toFixed(3)}ms`];
    if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) throw new StoreError("invalid", "no", `${name}: must be a finite number`);
    return [name === "freeStep" ? "free_step" : name, value];
  }));
}

const STRUCTURE = new RegExp(`${STRING}:?|[{}[\\],]`, "g");

/** Parses a reply, but keeps each `result` as its JSON text. Parsing that would round its numbers. */
export function parseReply(text: string): Reply {
  let [quoted, copied, start, depth] = ["", 0, 0, 0];
  for (const { 0: token, index } of text.matchAll(STRUCTURE)) {
    if (!start) start = token === '"result":' ? index + token.length : 0;
    else if (token === "{" || token === "[") depth++;
    else if (depth > 0) depth -= Number(token === "}" || token === "]");
    else if (token === "," || token === "}") {
      quoted += text.slice(copied, start) + JSON.stringify(text.slice(start, index));
      [copied, start] = [index, 0];
    }
  }
  return JSON.parse(quoted + text.slice(copied)) as Reply;
}

export function fromWire({ outcome, now, record: wire }: WireAnswer): Answer {
  const { namespace, state, key = "", fingerprint = "", step = "", token = 0, attempts = 0, note = "", redacted = false, traceparent = "" } = wire;
  const date = (time?: string) => (time ? new Date(time) : undefined);
  const record: StoreRecord = {
    namespace, key, state, fingerprint, step, token, attempts, note, redacted, traceparent,
    createdAt: date(wire.created_at), updatedAt: date(wire.updated_at), leaseUntil: date(wire.lease_until),
    expiresAt: date(wire.expires_at), inDoubtSince: date(wire.in_doubt_since), quietSince: date(wire.quiet_since),
  };
  if (wire.result !== undefined) record.result = Buffer.from(wire.result);
  if (wire.result_base64 !== undefined) record.result = Buffer.from(wire.result_base64, "base64");
  return { outcome, record, now: new Date(now) };
}
