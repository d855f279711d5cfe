package tracing

import (
	"context"
	"net/http"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

const parent = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"

// This also fails if OpenTelemetry renames the type of its placeholder.
func TestNothingAllocatesUntilAProviderIsSet(t *testing.T) {
	ctx, header := t.Context(), http.Header{}
	allocs := testing.AllocsPerRun(10, func() {
		ctx, span := StartRequest(FromHeader(header).Join(ctx), "n")
		span.Set(Outcome, Sampled(ctx))
		span.Link(parent)
		span.Fail("code")
		Outgoing(ctx).SetHeader(header)
		span.End()
	})
	if allocs != 0 || On(ctx) {
		t.Errorf("a span that is off allocates %v times, and On reports %t", allocs, On(ctx))
	}
}

func traced(ctx context.Context, t *testing.T) (context.Context, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	ctx, span := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test").Start(ctx, "test")
	t.Cleanup(func() { span.End() })
	return ctx, recorder
}

func TestTextThatIsNotUTF8CannotSpoilAnExport(t *testing.T) {
	ctx, recorder := traced(t.Context(), t)
	_, span := StartRequest(ctx, "a\xffb")
	span.End()
	if got := recorder.Ended()[0].Attributes()[0].Value.AsString(); got != "a?b" {
		t.Errorf("the namespace is %q", got)
	}
}

func TestACallersTraceYieldsOnlyToALocalSpanOfItsOwn(t *testing.T) {
	caller := Carrier{parent, "vendor=1"}
	within, _ := traced(caller.Join(t.Context()), t)
	if got := Outgoing(caller.Join(within)); got.Parent[:35] != parent[:35] || got.Parent == parent || got.State != caller.State {
		t.Errorf("under a span of the caller's trace, the parent is %+v", got)
	}
	apart, _ := traced(t.Context(), t)
	if got := Sampled(caller.Join(apart)); got != parent {
		t.Errorf("under a span of another trace, the parent is %s", got)
	}
	if got := (Carrier{Parent: parent[1:]}).Join(apart); trace.SpanFromContext(got) != trace.SpanFromContext(apart) {
		t.Error("a malformed traceparent has replaced the span")
	}
	header := http.Header{"Traceparent": {"malformed"}, "Tracestate": {"stale=1"}}
	if Outgoing(apart).SetHeader(header); FromHeader(header) != (Carrier{Parent: Sampled(apart)}) {
		t.Errorf("a new trace is sent on as %v", header)
	}
}
