// Package tracing makes spans through the OpenTelemetry API, and carries traces between processes in
// the W3C format. docs/formats.md lists the spans.
//
// A span gets only fixed words and the names that an operator chooses, never the text of an error.
// Until a program sets a tracer provider, a call that is in no trace costs only a look in its context.
package tracing

import (
	"context"
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/base/names"
)

// The attributes of spans.
const (
	Namespace attribute.Key = "onceward.namespace"
	Outcome   attribute.Key = "onceward.outcome"
	Tool      attribute.Key = "gen_ai.tool.name"
	errorType attribute.Key = "error.type"
)

// The outcomes of once.Do and of a guard.
const (
	Run     = "run"
	Doubt   = "doubt"
	Replay  = "replay"
	Refusal = "refusal"
)

const maxValueBytes = 128

// placeholder is the type of the provider that OpenTelemetry has until a program sets one. Its spans
// record nothing, and yet each allocates (otel v1.47.0, internal/global/trace.go). If another package
// has set a provider before this one is initialised, placeholder is nil.
var placeholder = func() reflect.Type {
	if t := reflect.TypeOf(otel.GetTracerProvider()); t.String() == "*global.tracerProvider" {
		return t
	}
	return nil
}()

// Span is a span, or the lack of one. The methods of the zero Span do nothing.
type Span struct {
	// This is not embedded, because a deferred End of the SDK's own would record the text of a panic.
	span trace.Span
}

// On reports whether a call under ctx may have a span or a trace to carry. It looks in ctx only once.
func On(ctx context.Context) bool {
	return reflect.TypeOf(otel.GetTracerProvider()) != placeholder || Active(ctx)
}

// Start begins the span "onceward." + name. It uses the provider of the span in ctx if that is
// recording, and otherwise the global one.
func Start(ctx context.Context, name string, kind trace.SpanKind) (context.Context, Span) {
	provider := otel.GetTracerProvider()
	if parent := trace.SpanFromContext(ctx); parent.IsRecording() {
		provider = parent.TracerProvider()
	} else if reflect.TypeOf(provider) == placeholder {
		return ctx, Span{}
	}
	ctx, span := provider.Tracer("onceward").Start(ctx, "onceward."+name, trace.WithSpanKind(kind))
	return ctx, Span{span}
}

// StartRequest begins a guard's span. It is a server's, unless the program has a span for the request already.
func StartRequest(ctx context.Context, namespace string) (context.Context, Span) {
	kind := trace.SpanKindServer
	if isLocal(trace.SpanContextFromContext(ctx)) {
		kind = trace.SpanKindInternal
	}
	ctx, span := Start(ctx, "request", kind)
	span.Set(Namespace, namespace)
	return ctx, span
}

type quietKey struct{}

// Quiet returns a copy of ctx whose calls of a store get no span. It is for a call that has one already,
// and for housekeeping, which would start a trace of its own for each call.
func Quiet(ctx context.Context) context.Context { return context.WithValue(ctx, quietKey{}, true) }

// IsQuiet reports whether ctx comes from [Quiet].
func IsQuiet(ctx context.Context) bool { return ctx.Value(quietKey{}) != nil }

// Started reports whether s is more than the zero Span.
func (s Span) Started() bool { return s.span != nil }

func (s Span) recording() bool { return s.span != nil && s.span.IsRecording() }

// Set gives the span an attribute, unless value is empty. The value is cleaned, because an exporter
// cannot encode a batch in which any text is not UTF-8.
func (s Span) Set(key attribute.Key, value string) {
	if s.recording() && value != "" {
		s.span.SetAttributes(key.String(names.Clean(value, maxValueBytes)))
	}
}

// Fail gives the span the code of an error, unless that is empty.
func (s Span) Fail(code string) {
	if s.recording() && code != "" {
		s.Set(errorType, code)
		s.span.SetStatus(codes.Error, "")
	}
}

// Link links the span to the one with this traceparent, unless that is empty or its own.
func (s Span) Link(traceparent string) {
	if !s.recording() {
		return
	}
	if to := (Carrier{Parent: traceparent}).spanContext(); to.IsValid() && to.SpanID() != s.span.SpanContext().SpanID() {
		s.span.AddLink(trace.Link{SpanContext: to})
	}
}

// End ends the span.
func (s Span) End() {
	if s.span != nil {
		s.span.End()
	}
}
