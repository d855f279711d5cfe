// One HTTP request, which is never repeated or redirected.
import type { IncomingMessage } from "node:http";
import { MAX_REPLY_BYTES } from "./limits.js";

export interface Response {
  status: number;
  header: (name: string) => string | undefined;
  text: string;
}

async function read(body: AsyncIterable<Uint8Array> | null): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    if ((size += chunk.length) > MAX_REPLY_BYTES) throw new Error(`the reply is over the limit of ${MAX_REPLY_BYTES} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

export async function post(url: string, headers: Record<string, string>, body: string, ca: string | undefined, signal: AbortSignal): Promise<Response> {
  if (ca === undefined) {
    // Some frameworks replace fetch with one that caches even a POST.
    const options = { method: "POST", headers, body, signal, redirect: "manual", cache: "no-store" } as const;
    const reply = await fetch(url, options);
    return { status: reply.status, header: (name) => reply.headers.get(name) ?? undefined, text: await read(reply.body) };
  }
  // Node's fetch takes a CA only through the package undici, which the standby thread could not load in a bundle.
  const { request } = await import("node:https");
  const reply = await new Promise<IncomingMessage>((resolve, reject) => request(url, { method: "POST", headers, ca, signal }, resolve).on("error", reject).end(body));
  return { status: reply.statusCode ?? 0, header: (name) => reply.headers[name]?.toString(), text: await read(reply) };
}

/** Explains why a request failed, and says whether that proves that none of it was sent. */
export function diagnose(error: unknown): { reason: string; unsent: boolean } {
  const inner = error instanceof TypeError && error.cause ? error.cause : error;
  const { code = "", message = "" } = Object(inner) as { code?: string | number; message?: string };
  return { reason: message || String(code), unsent: /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN)$|CERT|LEAF_SIGNATURE/.test(String(code)) };
}
