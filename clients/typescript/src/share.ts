// Serves a data directory to this process, by running `onceward share`.
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { checkNoOthers, checkType } from "./check.js";
import { MAX_NOTE_BYTES } from "./limits.js";
import type { ServerOptions } from "./servers.js";
import type { Pin, Route } from "./transport.js";

export interface DirectoryOptions extends Pick<ServerOptions, "timeout" | "cluster"> {
  /** The store's directory, which other processes may use at the same time. */
  data: string;
  /** The onceward program. By default it is looked for on PATH. */
  binary?: string;
}

export class Share {
  readonly #binary: string;
  readonly #args: string[];
  readonly #pin: Pin;
  #running?: { child: ChildProcessWithoutNullStreams; route: Promise<Route> };
  #closed = false;

  constructor({ data, binary = "onceward", timeout, cluster, ...others }: DirectoryOptions, pin: Pin) {
    checkNoOthers(others);
    checkType("string", { data, binary });
    if (!data) throw new TypeError("data: must name a directory");
    this.#binary = binary;
    // The path is resolved now, so that a restart finds the same store after a change of directory.
    this.#args = ["share", `--data=${resolve(data)}`, ...(timeout ? [`--timeout=${Math.ceil(timeout)}ms`] : [])];
    this.#pin = pin;
  }

  /** Returns the route to the program, and first starts it if it is not running. */
  locate(): Promise<Route> {
    if (this.#closed) return Promise.reject(new Error("the client is closed"));
    return (this.#running ??= this.#start()).route;
  }

  #start() {
    // Once pinned, it refuses a directory that has been emptied, instead of making a new store there.
    const args = this.#pin.cluster ? [...this.#args, `--cluster=${this.#pin.cluster}`] : this.#args;
    // Detached, it does not get the terminal's Ctrl-C, so outcomes can still be recorded after one.
    // It ends when its input closes, which happens however this process ends.
    const child = spawn(this.#binary, args, { detached: true, windowsHide: true });
    const route = new Promise<Route>((ready, reject) => {
      let log = "";
      const ended = (reason: string) => {
        if (this.#running?.child === child) this.#running = undefined;
        reject(new Error(`${this.#binary} share: ${reason}`));
      };
      child.on("error", (error) => ended(`${error.message}; install onceward, or give its path as binary`));
      child.on("close", (code, signal) => ended(log.trim() || `it ended with ${String(signal ?? code)}`));
      child.stdin.on("error", () => undefined); // The event "close" reports the same failure.
      child.stderr.setEncoding("utf8").on("data", (text: string) => (log = (log + text).slice(-MAX_NOTE_BYTES)));
      createInterface(child.stdout).once("line", (line) => {
        try {
          const { address, cluster, access_token } = JSON.parse(line) as Record<"address" | "cluster" | "access_token", string>;
          this.#pin.cluster ??= cluster;
          ready({ urls: [`http://${address}`], accessToken: access_token });
        } catch {
          child.stdin.end();
          ended("it did not print its address");
        }
      });
    });
    child.unref();
    for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref();
    return { child, route };
  }

  /** Ends the program, and waits until it has let go of the directory. */
  async close(): Promise<void> {
    this.#closed = true;
    const child = this.#running?.child;
    if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    child.ref();
    child.stdin.end();
    await new Promise((exited) => child.once("exit", exited));
  }
}
