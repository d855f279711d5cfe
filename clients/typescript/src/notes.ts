// Adds lines to a record's note. The note stays within the store's limit, so that a long reason
// never makes a write fail.
import { MAX_LINE_BYTES, MAX_NOTE_BYTES } from "./limits.js";

/** Returns well-formed text of at most `limit` bytes. Text that was cut ends in an ellipsis. */
export function clip(text: string, limit = MAX_LINE_BYTES): string {
  const bytes = Buffer.from(text);
  return bytes.length <= limit ? bytes.toString() : `${bytes.toString("utf8", 0, limit - 3).replace(/\uFFFD$/, "")}…`;
}

export function withLine(note: string | undefined, text: string): string {
  const line = clip(text.trim().replace(/\s+/g, " "));
  return note ? `${clip(note, MAX_NOTE_BYTES - Buffer.byteLength(line) - 1)}\n${line}` : line;
}

/** Adds a line, in place of the last if that has the same label, so that repeats do not make the note grow. */
export function withLatest(note = "", label: string, text: string): string {
  const last = note.lastIndexOf("\n");
  return withLine(note.startsWith(label, last + 1) ? note.slice(0, Math.max(last, 0)) : note, label + text);
}

/** Returns the text of whatever was thrown. An object's other fields are left out, since they may hold secrets. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown !== "object" || thrown === null) return String(thrown);
  return "message" in thrown && typeof thrown.message === "string" ? thrown.message : "an object that is not an error was thrown";
}
