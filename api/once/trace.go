package once

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/tracing"
)

func startSpan(ctx context.Context, name, namespace string) (context.Context, tracing.Span) {
	ctx, span := tracing.Start(ctx, name, trace.SpanKindInternal)
	span.Set(tracing.Namespace, cmp.Or(namespace, api.DefaultNamespace))
	return ctx, span
}

// inSpan calls one of the user's functions under a span of its own.
func inSpan[T any](ctx context.Context, name, namespace string, fn func(context.Context) (T, error)) (T, error) {
	ctx, span := startSpan(ctx, name, namespace)
	defer span.End()
	return fn(ctx)
}

// endDo ends the span of a call of [Do], given its last try. That is nil after a panic.
func endDo[T any](span tracing.Span, res *tryResult[T]) {
	if res == nil {
		res = &tryResult[T]{code: InDoubt, ran: true}
	}
	outcome := tracing.Refusal
	switch {
	case res.ran && (res.code == InDoubt || res.code == Unrecorded):
		outcome = tracing.Doubt
	case res.ran:
		outcome = tracing.Run
	case res.Replayed:
		outcome = tracing.Replay
	}
	if !res.ran {
		span.Link(res.record.Traceparent)
	}
	span.Set(tracing.Outcome, outcome)
	span.Fail(string(res.code))
	span.End()
}

// workerOutcomes names what a [Worker] has made of a key, in the words of the reconciler's protocol.
var workerOutcomes = map[Code]string{"": "done", Failed: "final", NotRun: "not_run", InDoubt: "unknown"}
