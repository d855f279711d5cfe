// Makes spans through OpenTelemetry's API, if the program has set that up.
//
// A span is told only a namespace, an outcome and an error's code, so it cannot leak what a call was
// about. The SDK runs the user's samplers and processors. Nothing that they throw leaves this file,
// or it would change an outcome. No export has a type of the API, which may not be installed.
import type * as OpenTelemetry from "@opentelemetry/api";

type API = typeof OpenTelemetry;

export interface Span {
  /** The `traceparent` of the span that was active when this one began, if that is valid and sampled. */
  readonly caller?: string;
  /** `code` makes the span an error, and `link` is the `traceparent` of a span to link to. */
  describe(facts: { outcome?: string; code?: string; link?: string }): void;
}

/**
 * Every 1.x copy of the API keeps its provider under this global; see src/internal/global-utils.ts in
 * 1.9.1. Until it is there nothing is traced, so a program does not even pay for loading the API.
 */
const REGISTRY = Symbol.for("opentelemetry.js.api.1");
/** The W3C's propagator is in the SDK, and not in the API. */
const TRACEPARENT = /^00-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})$/;

/** It is null if the API is not installed. */
let loaded: API | null | undefined;

async function load(): Promise<void> {
  try { // The try also tells a bundler that the module may be missing.
    loaded = await import("@opentelemetry/api");
  } catch {
    loaded = null;
  }
}

/** Runs `work` with a new span active. If tracing is off, it runs at once and gets no span. */
export function traced<T>(name: string, kind: "INTERNAL" | "CLIENT", namespace: string | undefined, work: (span?: Span) => Promise<T>): Promise<T> {
  const api = loaded;
  if (api === null || !(REGISTRY in globalThis)) return work();
  if (!api) return load().then(() => traced(name, kind, namespace, work));
  const { context, trace, SpanKind } = api;
  const started = harmless(api, () => {
    const span = trace.getTracer("onceward").startSpan(`onceward.${name}`, { kind: SpanKind[kind], attributes: { "onceward.namespace": namespace } });
    return { span, inside: trace.setSpan(context.active(), span), caller: traceparentOf(api, trace.getSpanContext(context.active())) };
  });
  if (!started) return work();
  const { span, inside, caller } = started;
  const describe: Span["describe"] = ({ outcome, code, link = "" }) => harmless(api, () => {
    if (outcome) span.setAttribute("onceward.outcome", outcome);
    if (code) span.setAttribute("error.type", code).setStatus({ code: api.SpanStatusCode.ERROR });
    const [, traceId, spanId, flags = ""] = TRACEPARENT.exec(link) ?? [];
    if (traceId && spanId) span.addLink({ context: { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true } });
  });
  return context.with(inside, () => work({ caller, describe })).finally(() => harmless(api, () => span.end()));
}

function traceparentOf(api: API, span: OpenTelemetry.SpanContext | undefined): string | undefined {
  if (!span || !api.isSpanContextValid(span) || !(span.traceFlags & api.TraceFlags.SAMPLED)) return undefined;
  // The API accepts an id in capitals, and the store does not.
  return `00-${span.traceId}-${span.spanId}-${(span.traceFlags & 0xff).toString(16).padStart(2, "0")}`.toLowerCase();
}

function harmless<T>({ diag }: API, act: () => T): T | undefined {
  try {
    return act();
  } catch (error) {
    diag.warn("onceward: tracing failed, which does not affect the call", error);
    return undefined;
  }
}
