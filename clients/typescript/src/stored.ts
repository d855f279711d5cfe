// Writes and reads the stored result, whose format is in docs/formats.md.
import { isDeepStrictEqual } from "node:util";
import { ExactNumber, isPlain, members, parse, stringify, type Json } from "./json.js";
import { MAX_RESULT_BYTES } from "./limits.js";
import { clip, messageOf } from "./notes.js";
import type { StoreRecord } from "./protocol.js";

type Restore<T> = ((json: Json) => T) | undefined;

export type Replay<T> = { value: T } | { code: "failed" | "not_kept"; cause: unknown };

/** Deep equality, except that a plain object's undefined members count as missing. */
function same(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.constructor.name === b.constructor.name && a.length === b.length && a.every((element, i) => same(element, b[i]));
  if (!isPlain(a) || !isPlain(b)) return isDeepStrictEqual(a, b);
  return members(a).length === members(b).length && members(a).every(([name, member]) => same(member, b[name]));
}

function hasExactNumber(json: Json): boolean {
  return json instanceof ExactNumber || (typeof json === "object" && json !== null && Object.values(json).some(hasExactNumber));
}

function revive<T>(json: Json, restore: Restore<T>): T {
  if (restore) return restore(json);
  if (hasExactNumber(json)) throw new Error("it has a number that JavaScript would round; read it with the option restore");
  return json as T;
}

/** Returns the result to commit for a value. It never throws, because the effect has happened and must be recorded. */
export function encodeValue<T>(value: T, restore: Restore<T>): string {
  // The other languages ignore the extra member, and so read null.
  if (value === undefined) return '{"onceward":1,"value":null,"undefined":true}';
  try {
    const json = stringify(value, "result", restore !== undefined);
    const stored = `{"onceward":1,"value":${json}}`;
    const size = Buffer.byteLength(stored);
    if (size > MAX_RESULT_BYTES) throw new Error(`${size} bytes is over the limit of ${MAX_RESULT_BYTES}`);
    if (!same(value, revive(parse(json), restore))) throw new Error("it would not be equal when it was read back; see the option restore");
    return stored;
  } catch (error) {
    return JSON.stringify({ onceward: 1, not_kept: clip(messageOf(error)) });
  }
}

export function encodeFailure(failure: unknown): string {
  return JSON.stringify({ onceward: 1, value: null, error: clip(messageOf(failure)) });
}

function envelopeOf(record: StoreRecord): Partial<Record<string, Json>> {
  if (record.redacted) throw new Error("it has been erased, and with it whether the work succeeded");
  let stored: Json = null;
  try {
    stored = parse(new TextDecoder("utf-8", { fatal: true }).decode(record.result));
  } catch {
    // The parser's error quotes the result, so it is not passed on.
  }
  if (!isPlain(stored) || stored.onceward !== 1) throw new Error("it is not in a format that this release reads");
  return stored;
}

/** Reads the result of a committed record. */
export function decode<T>(record: StoreRecord, restore: Restore<T>): Replay<T> {
  try {
    const stored = envelopeOf(record);
    if (typeof stored.error === "string") return { code: "failed", cause: new Error(stored.error) };
    if (stored.error != null) throw new Error("its error is not text");
    if (stored.value === undefined) throw new Error(typeof stored.not_kept === "string" ? stored.not_kept : "no value was stored");
    return { value: stored.undefined === true ? (undefined as T) : revive(stored.value, restore) };
  } catch (cause) {
    return { code: "not_kept", cause };
  }
}
