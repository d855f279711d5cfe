// JSON that changes nothing in silence. The built-in functions round large numbers, write NaN as
// null and a Map as {}, and have no place for a bigint.
import { randomUUID } from "node:crypto";
import { types } from "node:util";
import { MAX_DEPTH } from "./limits.js";

/** A JSON value. An integer past 2^53 is a bigint. */
export type Json = null | boolean | string | number | bigint | ExactNumber | Json[] | { [name: string]: Json };

export const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/.source;
const NUMBER = /(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?/.source;
const ONE_NUMBER = new RegExp(`^${NUMBER}$`);
const STRINGS_AND_NUMBERS = new RegExp(`${STRING}|${NUMBER}`, "g");

/** A JSON number with all of its digits, for a decimal that a JavaScript number would round. */
export class ExactNumber {
  constructor(readonly text: string) {
    if (!ONE_NUMBER.test(text)) throw new TypeError("an ExactNumber must be spelt as a JSON number");
  }

  toString(): string {
    return this.text;
  }
}

/** Returns the canonical spelling of a JSON number: its significant digits and a power of ten. */
export function canonical(literal: string): string {
  const [, sign = "", whole = "", fraction = "", power = "0"] = ONE_NUMBER.exec(literal) ?? [];
  const digits = (whole + fraction).replace(/^0+/, "");
  const significant = digits.replace(/(?<!0)0+$/, "");
  return significant ? `${sign}${significant}e${Number(power) + digits.length - significant.length - fraction.length}` : "0";
}

function readNumber(literal: string): number | bigint | ExactNumber {
  const n = Number(literal);
  if (!/[.eE]/.test(literal)) return Number.isSafeInteger(n) ? n : BigInt(literal);
  return Number.isFinite(n) && canonical(String(n)) === canonical(literal) ? n : new ExactNumber(literal);
}

/** Parses JSON without rounding any number. */
export function parse(text: string): Json {
  const rounded = JSON.parse(text) as Json;
  // Node 20 does not show a reviver a number's digits, so those at risk pass through as marked strings.
  const mark = randomUUID();
  const marked = text.replace(STRINGS_AND_NUMBERS, (token) => (token.startsWith('"') || typeof readNumber(token) === "number" ? token : `"${mark}${token}"`));
  if (marked.length === text.length) return rounded;
  return JSON.parse(marked, (_, value: unknown) => (typeof value === "string" && value.startsWith(mark) ? readNumber(value.slice(mark.length)) : value)) as Json;
}

/** Reports whether a value is an object of no class. It may be from another realm, as under Jest, or have an empty prototype, as a parsed query does. */
export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype === null || Object.hasOwn(prototype, "isPrototypeOf") || (Object.getPrototypeOf(prototype) === null && Reflect.ownKeys(prototype).length === 0);
}

/** Returns an object's members. One that is undefined counts as missing, as an optional field does. */
export function members(object: object): [string, unknown][] {
  return Object.entries(object).filter(([, value]) => value !== undefined);
}

/**
 * Writes a value as JSON, or throws an error that names the path of what JSON would change. With
 * `instances`, an object of a class is written as its `toJSON()` or else as its fields.
 */
export function stringify(value: unknown, path: string, instances = false, depth = 0): string {
  const unfit = (what: string) => new TypeError(`${path} is ${what}, which JSON cannot hold`);
  const inner = (part: unknown, name: string) => stringify(part, path + name, instances, depth + 1);
  if (depth > MAX_DEPTH) throw new TypeError(`it contains itself, or is nested over ${MAX_DEPTH} deep`);
  if (value === null || typeof value === "boolean" || typeof value === "bigint" || value instanceof ExactNumber) return String(value);
  if (typeof value === "string") {
    if (/\p{Surrogate}/u.test(value)) throw unfit("text with half a surrogate pair");
    return JSON.stringify(value);
  }
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw unfit(String(value));
    // Without an exponent, a float past 2^53 would be read back as a bigint.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : Object.is(value, -0) ? "-0" : String(value);
  }
  if (typeof value !== "object") throw unfit(value === undefined ? "undefined" : `a ${typeof value}`);
  if (types.isDate(value) && Number.isNaN(value.getTime())) throw unfit("an invalid Date");
  // Another class's toJSON may leave something out, and two inputs would then have one fingerprint.
  if ((instances || types.isDate(value) || value instanceof URL) && "toJSON" in value && typeof value.toJSON === "function") return inner((value.toJSON as () => unknown)(), "");
  if (Object.getOwnPropertySymbols(value).some((name) => Object.prototype.propertyIsEnumerable.call(value, name))) throw unfit("an object with a symbol for a key");
  const type = (value.constructor as { name: string } | undefined)?.name ?? "a class with no name";
  if (!instances && !isPlain(value) && type !== "Array") throw unfit(`an instance of ${type}`);
  if (Array.isArray(value)) {
    if (Object.keys(value).length !== value.length) throw unfit("an array with holes or named members");
    return `[${Array.from(value, (element, i) => inner(element, `[${i}]`)).join()}]`;
  }
  return `{${members(value).map(([name, member]) => `${inner(name, "'s key")}:${inner(member, `.${name}`)}`).join()}}`;
}
