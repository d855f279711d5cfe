// The addresses and credentials of a client that talks to servers.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { checkNoOthers, checkType } from "./check.js";
import type { Route } from "./transport.js";

export interface ServerOptions {
  /** Bounds each operation with all its resends, not counting a lookup's wait. The default is 5,000 ms. */
  timeout?: number;
  /** The id of the only store to talk to. By default the client keeps to the first that answers. */
  cluster?: string;
  /** Sent as a bearer token. An address beyond loopback then uses HTTPS, unless it starts with http://. */
  accessToken?: string;
  /** A file that holds the token. The client follows changes to it. */
  accessTokenFile?: string;
  /** The certificates to trust, as PEM. It makes every address HTTPS. */
  ca?: string;
  /** A file that holds those certificates. The client follows changes to it. */
  caFile?: string;
}

function checkToken(token: string): void {
  if (!/^(?!["'])[!-~]+$/.test(token)) throw new TypeError("accessToken: must be one word of ASCII, with no quotes around it");
}

function checkCA(pem: string): void {
  if (!/-----BEGIN CERTIFICATE-----[^]+-----END CERTIFICATE-----/.test(pem)) throw new TypeError("ca: must hold a certificate as PEM; for a path, use caFile");
}

/** Returns a function that gives a credential's current value. While its file is missing or malformed, that is the last good one. */
function follow(name: string, text: string | undefined, file: string | undefined, check: (text: string) => void): () => string | undefined {
  if (text !== undefined && file !== undefined) throw new TypeError(`${name} and ${name}File: give one, not both`);
  const path = file === undefined ? undefined : resolve(file);
  const load = () => {
    const loaded = (path === undefined ? text : readFileSync(path, "utf8"))?.trim();
    if (loaded !== undefined) check(loaded);
    return loaded;
  };
  let good = load();
  return () => {
    try {
      return (good = load());
    } catch {
      return good;
    }
  };
}

/** Turns "host:port", ":port", "host" or a URL into a base URL. Its errors do not quote the address, which may be a misplaced secret. */
function baseURL(address: unknown, tls: boolean, token: boolean): string {
  const text = typeof address === "string" ? address.trim() : "";
  const bare = !text.includes("://");
  const full = (scheme: string) => (bare ? `${scheme}://${text.replace(/^:/, "127.0.0.1:").replace(/^[^/]*/, (host) => (/:\d+$/.test(host) ? host : `${host}:7400`))}` : text);
  if (/^\d*$|^owa_|[\s,;=@?#"']/.test(text) || !/^https?:/.test(full("http")) || !URL.canParse(full("http"))) {
    throw new TypeError("address: write one host:port, such as 127.0.0.1:7400, or one http or https URL; for several, give an array");
  }
  const loopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(full("http")).hostname);
  const url = new URL(full(tls || (token && !loopback) ? "https" : "http"));
  if (tls && url.protocol === "http:") throw new TypeError("address: it says http, but a CA is given too");
  return url.href.replace(/\/+$/, "");
}

/** Checks the options, and returns a function that gives the current route to the servers. */
export function locateServers(addresses: readonly unknown[], options: ServerOptions): () => Promise<Route> {
  const { timeout, cluster, accessToken, accessTokenFile, ca, caFile, ...others } = options;
  checkNoOthers(others);
  checkType("string", { accessToken, accessTokenFile, ca, caFile });
  if (addresses.length === 0) throw new TypeError("address: none was given");
  const token = follow("accessToken", accessToken, accessTokenFile, checkToken);
  const roots = follow("ca", ca, caFile, checkCA);
  const urls = addresses.map((address) => baseURL(address, roots() !== undefined, token() !== undefined));
  return () => Promise.resolve({ urls, accessToken: token(), ca: roots(), rotating: accessTokenFile !== undefined });
}
