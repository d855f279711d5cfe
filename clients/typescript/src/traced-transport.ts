import { StoreError, type Answer, type Operation } from "./protocol.js";
import { traced, type Span } from "./tracing.js";
import { Transport, type SendOptions } from "./transport.js";

type Results = (Answer | StoreError)[];

/** How the first release refuses a traceparent. */
const UNKNOWN_FIELD = '"traceparent": unknown field';

/**
 * Gives each store call a span, and each claim and mark its caller's `traceparent`. The standby
 * thread uses a plain transport, because it has no call's context and its spans would have no parent.
 */
export class TracedTransport extends Transport {
  #storeKeepsTraces = true;

  override send(call: Operation | Operation[], options?: SendOptions): Promise<Results> {
    const [name, namespace] = Array.isArray(call) ? ["batch", sharedNamespace(call)] : [call.op, call.namespace ?? "default"];
    return traced(name, "CLIENT", namespace, (span) => (span ? this.#sendUnder(span, call, options) : super.send(call, options)));
  }

  async #sendUnder(span: Span, call: Operation | Operation[], options?: SendOptions): Promise<Results> {
    const traceparent = this.#storeKeepsTraces ? span.caller : undefined;
    const carrying = (op: Operation) => (op.op === "claim" || op.op === "mark" ? { ...op, traceparent: op.traceparent ?? traceparent } : op);
    try {
      const results = await super.send(Array.isArray(call) ? call.map(carrying) : carrying(call), options);
      const [first] = results;
      if (!Array.isArray(call) && first && "outcome" in first) span.describe({ outcome: first.outcome });
      // The rest of a batch has been applied, so its claims cannot be resent in their order.
      if (results.some(refusesTraces)) this.#storeKeepsTraces = false;
      return results;
    } catch (error) {
      if (traceparent && refusesTraces(error)) {
        this.#storeKeepsTraces = false;
        return this.#sendUnder(span, call, options);
      }
      if (error instanceof StoreError) span.describe({ code: error.code });
      throw error;
    }
  }
}

function refusesTraces(error: unknown): boolean {
  return error instanceof StoreError && error.applied === "no" && error.detail.startsWith(UNKNOWN_FIELD);
}

function sharedNamespace(batch: Operation[]): string | undefined {
  const names = new Set(batch.map(({ namespace = "default" }) => namespace));
  return names.size === 1 ? [...names][0] : undefined;
}
