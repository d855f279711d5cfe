// The digests that every language must compute alike. docs/formats.md specifies them.
import { createHash } from "node:crypto";
import { canonical, ExactNumber, parse, stringify, type Json } from "./json.js";

function sha256(parts: (string | Uint8Array)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
}

function encodeText(tag: string, text: string): Buffer {
  const bytes = Buffer.from(text);
  const head = [tag.charCodeAt(0)];
  let length = bytes.length;
  for (; length >= 0x80; length >>>= 7) head.push((length & 0x7f) | 0x80);
  return Buffer.concat([Buffer.from([...head, length]), bytes]);
}

function encode(value: Json): Buffer {
  if (value === null || typeof value === "boolean") return Buffer.from(String(value).charAt(0));
  if (typeof value === "string") return encodeText('"', value);
  if (typeof value !== "object" || value instanceof ExactNumber) return encodeText("0", canonical(String(value)));
  if (Array.isArray(value)) return Buffer.concat([Buffer.from("["), ...value.map(encode), Buffer.from("]")]);
  const members = Object.entries(value).map(([name, member]) => Buffer.concat([encode(name), encode(member)]));
  return Buffer.concat([Buffer.from("{"), sha256(members.sort((a, b) => a.compare(b)))]);
}

/** Returns the fingerprint of an input, and throws if JSON would change that input. */
export function fingerprintOf(input: unknown): string {
  return input === undefined ? "" : `v1:${sha256(["J", encode(parse(stringify(input, "input")))]).toString("base64url")}`;
}

/** Returns the fingerprint of a record that is a copy of the result of a step. */
export function fingerprintOfCopy(fingerprint: string, step: string): string {
  return `copy:v1:${sha256(["S", sha256(["B", fingerprint]), sha256(["B", step])]).toString("base64url")}`;
}

export function downstreamKeyOf(namespace: string, key: string): string {
  return sha256([namespace, "\0", key]).toString("hex", 0, 16);
}
