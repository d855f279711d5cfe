// Sends a call until a node answers it.
//
// A resend is safe because the store recognises it: a claim or a mark repeats its attempt, and any
// other write repeats its token. The final error must be true of all the sends, so if any of them
// may have been applied, it says so.
import { Gate } from "./gate.js";
import { diagnose, post, type Response } from "./http.js";
import { MAX_REQUESTS, MAX_WAITING_LOOKUPS } from "./limits.js";
import { fromWire, parseReply, StoreError, toWire, type Answer, type Operation, type Problem, type Reply, type WireAnswer } from "./protocol.js";
import { abortable, backOff, within } from "./time.js";

/** Where the store is, and the credentials for it, at one moment. */
export interface Route {
  urls: string[];
  accessToken?: string;
  ca?: string;
  /** The token comes from a file, so one that is refused may be about to be replaced. */
  rotating?: boolean;
}

/**
 * Ties a client to one store, since any other would grant every key again. An old copy of the store
 * has the same id, so each request also carries the time of the latest write that the client has seen.
 */
export interface Pin {
  cluster?: string;
  seen?: string;
}

/** All that another thread needs to reach the same store. */
export interface Snapshot {
  /** Tells apart the clients of a process. */
  client: number;
  route: Route;
  pin: Pin;
  timeout: number;
}

export interface SendOptions {
  signal?: AbortSignal;
  /** Replaces the client's timeout. */
  timeout?: number;
  /** The pauses between sends do not keep the process alive. */
  background?: boolean;
}

/** A node first gets this long to answer if there are others to try, and twice as long after each silence. */
const FIRST_TRY = 750;
/** We wait this much longer than the node is told to, so that its own explanation can arrive. */
const REPLY_GRACE = 250;
const MAX_REASONS = 9;
const BY_HOLDER = ["commit", "renew", "abandon", "release"];

let lastID = 0;

export class Transport {
  readonly timeout: number;
  readonly #id = ++lastID;
  readonly #locate: () => Promise<Route>;
  readonly #pin: Pin;
  // Each kind of call has a gate of its own, so that a flood of claims cannot hold up a renewal or a commit.
  readonly #gates = { holders: new Gate(MAX_REQUESTS), waits: new Gate(MAX_WAITING_LOOKUPS), others: new Gate(MAX_REQUESTS) };
  #route: Route = { urls: [] };
  #current = 0;

  constructor(locate: () => Promise<Route>, pin: Pin, timeout: number) {
    this.#locate = locate;
    this.#pin = pin;
    this.timeout = timeout;
  }

  snapshot(): Snapshot {
    const { urls } = this.#route;
    return { client: this.#id, route: { ...this.#route, urls: [...urls.slice(this.#current), ...urls.slice(0, this.#current)] }, pin: this.#pin, timeout: this.timeout };
  }

  /** Sends one operation, or an array of them as a batch. Returns an answer or an error for each. */
  async send(call: Operation | Operation[], options: SendOptions = {}): Promise<(Answer | StoreError)[]> {
    const request = requestFor(call);
    const time = (options.timeout ?? this.timeout) + request.wait;
    const gate = request.byHolder ? this.#gates.holders : request.wait ? this.#gates.waits : this.#gates.others;
    await gate.enter(time, options.signal);
    let results: (Answer | StoreError)[] | undefined;
    try {
      return (results = await this.#resend(request, { end: performance.now() + time, silences: 0 }, options));
    } finally {
      gate.leave(results !== undefined);
    }
  }

  async #resend(request: Request, budget: Budget, { signal, background }: SendOptions): Promise<(Answer | StoreError)[]> {
    let applied: Problem["applied"] = "no";
    let code = "unavailable";
    const reasons = new Set<string>(); // The last node to be asked may know the least, so the error lists them all.
    for (let tries = 0; !signal?.aborted && (tries === 0 || performance.now() < budget.end); tries++) {
      const node = this.#current;
      let route: Route | undefined;
      try {
        this.#route = route = await this.#find(Math.max(budget.end - performance.now(), FIRST_TRY), signal);
        const results = this.#interpret(route.urls[node] ?? "", await this.#post(route, node, request, budget, signal));
        return results.map((result) => ("error" in result ? toError(result.error, applied) : this.#saw(result)));
      } catch (error) {
        if (!(error instanceof StoreError)) throw error;
        if (error.applied !== "no" && request.writes) applied = "unknown";
        code = error.code;
        if (reasons.size < MAX_REASONS) reasons.add(error.detail);
        if (!mayPass(code, route, request)) throw new StoreError(code, applied, error.detail);
        // When many calls fail together, only the first moves on to the next node.
        if (route && code === "unavailable" && !signal?.aborted && node === this.#current) this.#current = (node + 1) % route.urls.length;
      }
      await backOff(2, 128, tries, { signal, ref: !background });
    }
    if (signal?.aborted) throw new StoreError("unavailable", applied, "the caller gave up", { cause: signal.reason });
    throw new StoreError(code, applied, [...reasons].join("; "));
  }

  #find(ms: number, signal?: AbortSignal): Promise<Route> {
    return within(ms, [signal], (limit) => abortable(this.#locate(), limit)).catch((error: unknown) => {
      throw new StoreError("unavailable", "no", diagnose(error).reason);
    });
  }

  async #post(route: Route, node: number, request: Request, budget: Budget, signal?: AbortSignal): Promise<Response> {
    const url = route.urls[node] ?? "";
    const due = performance.now() + request.wait;
    const first = route.urls.length > 1 ? FIRST_TRY : this.timeout / 2;
    const given = Math.ceil(Math.max(Math.min(first * 2 ** budget.silences, budget.end - due), REPLY_GRACE));
    const headers: Record<string, string> = { "content-type": "application/json", "onceward-timeout": `${given}ms` };
    if (this.#pin.cluster) headers["onceward-cluster"] = this.#pin.cluster;
    if (this.#pin.seen) headers["onceward-seen"] = this.#pin.seen;
    if (route.accessToken) headers.authorization = `Bearer ${route.accessToken}`;
    try {
      return await within(given + request.wait + REPLY_GRACE, [signal], (limit) => post(url + request.path, headers, request.body, route.ca, limit));
    } catch (error) {
      const { reason, unsent } = diagnose(error);
      throw new StoreError("unavailable", unsent ? "no" : "unknown", `${url}: ${reason}`);
    } finally {
      const overtime = performance.now() - due - given;
      if (overtime >= 0) budget.silences++;
      // A timer that fires this late was held up by a blocked event loop, which is not the store's fault.
      if (overtime > 2 * REPLY_GRACE) budget.end += overtime;
    }
  }

  #interpret(url: string, response: Response): (WireAnswer | { error: Problem })[] {
    const reply = replyIn(url, response);
    if ("code" in reply) throw toError(reply, "no");
    const cluster = response.header("onceward-cluster");
    if (cluster !== (this.#pin.cluster ??= cluster)) throw new StoreError("unavailable", "unknown", `${url} is not the store ${String(this.#pin.cluster)}`);
    return "results" in reply ? reply.results : [reply];
  }

  #saw(answer: WireAnswer): Answer {
    // With their fractions padded to one length, times compare as text, which keeps their microseconds.
    const seen = answer.record.updated_at?.replace(/(?:\.(\d+))?Z$/, (_, digits?: string) => `.${(digits ?? "").padEnd(9, "0")}Z`);
    if (seen && seen > (this.#pin.seen ?? "")) this.#pin.seen = seen;
    return fromWire(answer);
  }
}

/** The time that is left to a call, and how many of its sends have run out of theirs. */
interface Budget {
  end: number;
  silences: number;
}

interface Request {
  path: string;
  body: string;
  wait: number;
  writes: boolean;
  byHolder: boolean;
}

function requestFor(call: Operation | Operation[]): Request {
  const ops = [call].flat();
  const kind = { writes: ops.some(({ op }) => op !== "lookup"), byHolder: ops.some(({ op }) => BY_HOLDER.includes(op)) };
  if (Array.isArray(call)) return { ...kind, path: "/v1/batch", body: JSON.stringify({ ops: call.map(toWire) }), wait: 0 };
  const { op, ...fields } = call;
  return { ...kind, path: `/v1/${op}`, body: JSON.stringify(toWire(fields)), wait: op === "lookup" ? (call.wait ?? 0) : 0 };
}

/** Reports whether a failure is worth a resend. There is no route if the store could not be started. */
function mayPass(code: string, route: Route | undefined, { byHolder }: Request): boolean {
  // A holder outlasts a failed restart or a rotation of tokens, or else its effect would go unrecorded.
  if (!route || (code === "unauthorized" && route.rotating)) return byHolder;
  return code === "unavailable" || code === "overloaded";
}

function toError({ code, applied, detail }: Problem, earlierSends: Problem["applied"]): StoreError {
  return new StoreError(code, applied === "no" ? earlierSends : "unknown", detail);
}

/** A reply that is not onceward's may come from a proxy that passed the request on, so its effect is unknown. */
function replyIn(url: string, { status, header, text }: Response): Reply {
  try {
    const reply = header("onceward-role") ? parseReply(text) : undefined;
    if (reply && ("record" in reply || "results" in reply || "applied" in reply)) return reply;
  } catch {
    // The parser's error may quote a result, so it is not passed on.
  }
  if (text.startsWith("Client sent an HTTP request to an HTTPS server")) throw new StoreError("unavailable", "no", `${url} serves TLS; give its CA, or write https://`);
  throw new StoreError("unavailable", "unknown", `${url} answered with HTTP status ${status}, and not as onceward does`);
}
