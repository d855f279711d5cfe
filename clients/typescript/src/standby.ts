// Starts the one standby thread of the process, and passes it the leases to watch.
import type { Worker } from "node:worker_threads";
import { messageOf } from "./notes.js";
import source from "./standby-source.js";
import type { Order } from "./standby-thread.js";

let starting: Promise<void> | undefined;
let worker: Worker | undefined;

function warn(error: unknown): void {
  worker = undefined;
  process.emitWarning(`onceward has no worker thread, so a function that blocks the event loop for a whole lease will lose it: ${messageOf(error)}`, { code: "ONCEWARD_NO_WORKER" });
}

async function start(): Promise<void> {
  const { Worker } = await import("node:worker_threads");
  // The program's own flags, such as its loaders, are of no use to the thread and could break it.
  const started = new Worker(source, { eval: true, execArgv: [], name: "onceward" });
  await new Promise((ready, reject) => started.once("message", ready).once("error", reject).once("exit", () => reject(new Error("it exited"))));
  started.on("error", warn).unref();
  worker = started;
}

/** Resolves once the thread is running, or is known not to be available. */
export function startStandby(): Promise<void> {
  return (starting ??= start().catch(warn));
}

export function tellStandby(order: Order): void {
  worker?.postMessage(order);
}
