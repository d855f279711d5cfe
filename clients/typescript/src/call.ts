// One call of a wrapped function. It follows package api/once, so that callers in every language
// act alike on one record.
import { downstreamKeyOf, fingerprintOfCopy } from "./digests.js";
import { errorFor, type Code, type Failure } from "./errors.js";
import { LeaseLostError } from "./grant.js";
import { Holder, type Ran } from "./holder.js";
import { messageOf, withLatest, withLine } from "./notes.js";
import { checkUnchanged, type Request, type Settings } from "./options.js";
import { StoreError, type Answer, type Operation, type StoreRecord } from "./protocol.js";
import { now } from "./renewal.js";
import { answerOf, type Store } from "./store.js";
import { decode, encodeFailure, encodeValue } from "./stored.js";
import { backOff } from "./time.js";
import { traced, type Span } from "./tracing.js";
import { resultOf } from "./verdicts.js";

export interface Result<T> {
  value: T;
  /** The key under which the work is recorded: the call's own, a minted one, or that of the step's holder. */
  key: string;
  /** An earlier call did the work. */
  replayed: boolean;
  /** This call's reconciler found the result. `replayed` is then true too. */
  reconciled: boolean;
}

/** How one try ended. It has a code unless it succeeded. */
interface Ending extends Failure {
  code?: Code;
  key?: string;
  replayed?: boolean;
  reconciled?: boolean;
  transient?: boolean;
  /** The committed result that answers the call, and the key that has it. */
  committed?: { key: string; result: Uint8Array | string | undefined };
}

/** A method gives undefined if another caller has changed the record, and the key must be claimed again. */
type Next = Promise<Ending | undefined>;

/** How many more times a try may claim the key once its wait has run out. */
const MAX_LATE_CLAIMS = 4;
const COPY_OF = "the result of the key ";

export class Call<I, T> {
  /** The key to claim. After a release it is the key of that try, so a minted key keeps its downstream key on a retry. */
  private key?: string;
  private waitUntil = 0;
  /** The first record that this try saw. */
  private first?: StoreRecord;
  private last?: StoreRecord;
  /** The function has been started, in any try. */
  private started = false;

  constructor(
    private readonly store: Store,
    private readonly settings: Settings<I, T>,
    private readonly request: Request,
    private readonly args: [I, ...unknown[]],
    private readonly work: () => T | PromiseLike<T>,
    private readonly signal: AbortSignal | undefined,
    private readonly span: Span | undefined,
  ) {
    this.key = request.key;
  }

  async result(): Promise<Result<T>> {
    const { retries, backoff, reconcile, rerun } = this.settings;
    let ending = await this.try();
    for (let n = 0; ending.transient && n < retries; n++) {
      await backOff(backoff, 10_000, n, { signal: this.signal });
      if (this.signal?.aborted) break;
      ending = await this.try();
    }
    const { code, value, record, key = record?.key ?? "", replayed = false, reconciled = false } = ending;
    this.span?.describe(this.started
      ? { code, outcome: code === "in_doubt" || code === "unrecorded" ? "doubt" : "run" }
      : { code, outcome: replayed ? "replay" : "refusal", link: record?.traceparent });
    if (code) throw errorFor(code, ending, Boolean(reconcile ?? rerun));
    return { value: value as T, key, replayed, reconciled };
  }

  /** Claims the key, repeatedly if need be, until it has run the function or knows why it must not. */
  private async try(): Promise<Ending> {
    this.waitUntil = performance.now() + this.settings.wait;
    this.first = undefined;
    try {
      for (let left = MAX_LATE_CLAIMS; left > 0; left -= Number(performance.now() >= this.waitUntil)) {
        const sent = now();
        const answer = await this.store.do(this.claim(this.key), { signal: this.signal });
        const ending = await this.copyToOwnKey(await this.handle(answer, sent));
        if (ending) return ending;
      }
      return this.unfinished("in_progress", this.last);
    } catch (cause) {
      if (!(cause instanceof StoreError)) throw cause;
      return { code: cause.code === "invalid" || cause.code === "too_large" ? "invalid" : "unavailable", record: this.last, cause };
    }
  }

  private claim(key: string | undefined): Operation & { op: "claim" } {
    const { namespace, lease, ttl } = this.settings;
    return { op: "claim", ...this.request, namespace, key, lease, ttl };
  }

  private sameRequest(record: StoreRecord): boolean {
    return record.fingerprint === this.request.fingerprint && record.step === (this.request.step ?? "");
  }

  /** Acts on the answer to a claim. It must not be given a takeover's grant, which it would treat as a first run. */
  private async handle({ outcome, record }: Answer, sent: bigint): Next {
    this.last = record;
    if (!this.first?.token) this.first = record;
    switch (outcome) {
      case "claimed":
        return this.holding(record, sent, (holder) => this.run(holder, false));
      case "replay":
        return this.replay(record);
      case "in_progress":
        return this.awaitOriginal(record);
      case "in_doubt":
        return this.handleDoubt(record);
      case "step_held": // With the same request, this call is a duplicate under another key.
        return this.sameRequest(record) ? this.awaitOriginal(record) : { code: outcome, record };
      case "stale": // The grant was released before a resend of the claim arrived.
        return undefined;
      case "mismatch":
        return this.handleMismatch(record);
      case "sealed":
      case "expired":
        return { code: outcome, record };
      default:
        return { code: "unavailable", record, cause: new Error(`this release does not know the outcome ${outcome}`) };
    }
  }

  private replay(record: StoreRecord): Ending {
    return { ...decode(record, this.settings.restore), record, replayed: true, committed: { key: record.key, result: record.result } };
  }

  /** Refuses a duplicate of unfinished work. One that came under a fresh key is told which key holds the step. */
  private unfinished(code: Code, record: StoreRecord | undefined, cause?: unknown): Ending {
    return { code: this.request.key && this.request.key !== record?.key ? "step_held" : code, record, cause };
  }

  /** Waits for the call that holds the record, and shares its outcome. */
  private async awaitOriginal(original: StoreRecord): Next {
    let record: StoreRecord;
    try {
      const wait = Math.max(this.waitUntil - performance.now(), 0);
      ({ record } = await this.store.lookup({ namespace: original.namespace, key: original.key, wait }, { signal: this.signal }));
    } catch (error) {
      if (this.signal?.aborted && original.state === "pending") return this.unfinished("in_progress", original, this.signal.reason);
      throw error;
    }
    if (!this.sameRequest(record)) return undefined;
    if (record.state === "committed") return this.replay(record);
    if (record.state === "in_doubt") return this.handleDoubt(record);
    return record.state === "pending" ? this.unfinished("in_progress", record) : undefined;
  }

  private async holding(record: StoreRecord, sent: bigint, use: (holder: Holder) => Next): Next {
    const holder = new Holder(this.store, this.settings, record, sent);
    try {
      return await use(holder);
    } finally {
      holder.stop();
    }
  }

  private start(holder: Holder, name: "effect" | "reconcile", work: () => T | PromiseLike<T>): Promise<Ran<T>> {
    const inSpan = () => traced(name, "INTERNAL", this.settings.namespace, async () => work());
    return holder.run(this.span ? inSpan : work, this.settings.detach ? undefined : this.signal, () => checkUnchanged(this.settings, this.args, this.request));
  }

  /** Runs the function and records its outcome. `rerun` says that the grant came from taking over a key in doubt. */
  private async run(holder: Holder, rerun: boolean): Promise<Ending> {
    const ran = await this.start(holder, "effect", this.work);
    this.started ||= ran.verdict !== "unstarted";
    if (ran.verdict === "done" || ran.verdict === "final") return this.commit(holder, ran);
    const failure = { cause: ran.error, transient: ran.verdict === "transient" };
    const note = (label: string) => withLine(this.request.note, label + messageOf(ran.error));
    if (ran.verdict === "in_doubt" || rerun) { // A rerun that did nothing leaves the earlier run in doubt.
      await holder.abandon(note(ran.verdict === "in_doubt" ? "in doubt: " : "in doubt: a rerun did not run: "));
      return { ...failure, code: "in_doubt", record: holder.record };
    }
    const unrecorded = await holder.release(note("did not run: "));
    // If the lease was lost, the key's new holder may be running the work.
    if (unrecorded) return { code: unrecorded instanceof LeaseLostError ? "in_progress" : "not_run", record: holder.record, cause: ran.error, unrecorded };
    this.key = holder.held.key;
    return { ...failure, code: "not_run", record: holder.record };
  }

  /** Records a success or a final failure. */
  private async commit(holder: Holder, ran: Ran<T>): Promise<Ending> {
    const result = ran.verdict === "done" ? encodeValue(ran.value, this.settings.restore) : encodeFailure(ran.error);
    const unrecorded = await holder.commit(result, ran.verdict !== "done");
    const ending = { record: holder.record, committed: unrecorded ? undefined : { key: holder.held.key, result } };
    if (ran.verdict !== "done") return { ...ending, code: "failed", cause: ran.error, unrecorded };
    if (!unrecorded) return { ...ending, value: ran.value };
    return { ...ending, value: ran.value, code: unrecorded instanceof LeaseLostError ? "fenced" : "unrecorded", cause: unrecorded };
  }

  /** Takes over a record in doubt if the call may reconcile or rerun it, and otherwise refuses. */
  private async handleDoubt(record: StoreRecord): Next {
    const { reconcile, rerun } = this.settings;
    // Take over only the token that we first saw, and never one that a running reconciler held then.
    // Otherwise each waiting duplicate would reconcile or rerun in turn.
    const reconciling = this.first?.state === "pending" && this.first.quietSince !== undefined;
    if ((!reconcile && !rerun) || record.token !== this.first?.token || reconciling) return this.unfinished("in_doubt", record);
    // A reconciler leaves the note alone, since it describes the run in doubt.
    const note = reconcile ? undefined : (this.request.note ?? "");
    const sent = now();
    // A takeover cannot be withdrawn, so its answer is awaited even if the caller gives up.
    const taken = await this.store.do({ ...this.claim(record.key), takeover: record.token, reconcile: !rerun, note });
    if (taken.outcome !== "claimed") return this.handle(taken, sent);
    const doubted = { ...record, downstreamKey: downstreamKeyOf(record.namespace, record.key) };
    return this.holding(taken.record, sent, (holder) => (reconcile ? this.reconcile(holder, taken, async () => resultOf(await reconcile(doubted, ...this.args))) : this.run(holder, true)));
  }

  private async reconcile(holder: Holder, taken: Answer, find: () => T | PromiseLike<T>): Next {
    const found = await this.start(holder, "reconcile", find);
    if (found.verdict === "done" || found.verdict === "final") return { ...(await this.commit(holder, found)), replayed: true, reconciled: true };
    // The delay must be over before the question is asked, or a request could land just after the answer.
    const left = this.settings.settle - (taken.now.getTime() - (taken.record.quietSince ?? taken.now).getTime());
    if (found.verdict !== "not_run" || left > 0) {
      const why = found.verdict === "not_run" ? `found no trace, which counts only in another ${Math.ceil(left)}ms` : "could not tell";
      const cause = new Error(`reconciling ${why}: ${messageOf(found.error)}`, { cause: found.error });
      await holder.abandon(withLatest(taken.record.note, "still in doubt: ", cause.message));
      return this.unfinished("in_doubt", holder.record, cause);
    }
    // The release ends the old doubt, so the new run gets a settling delay of its own. Both go in one
    // batch, so that no duplicate can take the step in between and run under another downstream key.
    const sent = now();
    const [, claimed] = await this.store.execute([{ op: "release", ...holder.held }, this.claim(holder.held.key)]);
    holder.stop();
    return this.handle(answerOf(claimed), sent);
  }

  /**
   * Copies a result that another key has to the caller's own key. A retry under the caller's key
   * would otherwise run the work once the step was freed or its holder had expired.
   */
  private async copyToOwnKey(ending: Ending | undefined): Next {
    const { key, step = "", fingerprint } = this.request;
    if (!ending?.committed || !key || key === ending.committed.key) return ending;
    const { namespace, ttl } = this.settings;
    const marking = this.store.do({
      op: "mark", namespace, key, ttl, fingerprint: fingerprintOfCopy(fingerprint, step), note: COPY_OF + ending.committed.key, result: ending.committed.result,
    });
    if (!ending.replayed || ending.reconciled) { // This call produced the outcome, so it reports it even without a copy.
      return marking.then(() => ending, (error: unknown) => (ending.code ? { ...ending, unrecorded: error } : { ...ending, code: "unrecorded", cause: error }));
    }
    if ((await marking).outcome === "claimed") return ending;
    this.key = key; // The caller's key has gained a record in the meantime, which must give the answer.
    return undefined;
  }

  /** Replays the record if it is a copy of this call's result, and otherwise refuses. */
  private async handleMismatch(record: StoreRecord): Next {
    const { step, fingerprint } = this.request;
    if (!step || record.fingerprint !== fingerprintOfCopy(fingerprint, step)) return { code: "mismatch", record };
    const { record: copy } = await this.store.lookup({ namespace: record.namespace, key: record.key }, { signal: this.signal });
    if (copy.token !== record.token || copy.state !== "committed") return undefined; // The copy has expired or been reopened since the claim.
    return { ...this.replay(copy), key: record.note.startsWith(COPY_OF) ? record.note.slice(COPY_OF.length) : record.key };
  }
}
