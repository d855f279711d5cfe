package tracing

import (
	"context"
	"net/http"
	"os"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// The names under which a trace travels in the _meta of an MCP request. HTTP and the environment
// have the same, in another case.
const (
	ParentName = "traceparent"
	StateName  = "tracestate"
)

// Carrier is a trace on its way between processes. One that is malformed counts as none.
type Carrier struct{ Parent, State string }

// FromHeader returns the trace of an HTTP request.
func FromHeader(h http.Header) Carrier {
	return Carrier{h.Get("Traceparent"), strings.Join(h["Tracestate"], ",")}
}

// FromEnvironment returns the trace in which this process was started.
func FromEnvironment() Carrier { return Carrier{os.Getenv("TRACEPARENT"), os.Getenv("TRACESTATE")} }

// Outgoing returns the span in ctx if this process made it. Otherwise it returns the zero Carrier, so
// that whatever the caller sent is passed on untouched.
func Outgoing(ctx context.Context) Carrier {
	if span := trace.SpanContextFromContext(ctx); isLocal(span) {
		return carrierOf(span)
	}
	return Carrier{}
}

// Sampled returns the traceparent of the span in ctx if that is valid and sampled, and otherwise "".
func Sampled(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		return carrierOf(span).Parent
	}
	return ""
}

// Active reports whether ctx is part of a trace.
func Active(ctx context.Context) bool { return trace.SpanContextFromContext(ctx).IsValid() }

// Join returns ctx as a part of c's trace. If ctx has a span that this process made in that trace, it
// is a nearer parent than c, and stays.
func (c Carrier) Join(ctx context.Context) context.Context {
	remote := c.spanContext()
	if !remote.IsValid() {
		return ctx
	}
	if current := trace.SpanContextFromContext(ctx); isLocal(current) && current.TraceID() == remote.TraceID() {
		return ctx
	}
	return trace.ContextWithRemoteSpanContext(ctx, remote)
}

// SetHeader puts c in place of the trace that h has, unless c is none.
func (c Carrier) SetHeader(h http.Header) {
	if span := c.spanContext(); span.IsValid() {
		h.Del(StateName)
		propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), propagation.HeaderCarrier(h))
	}
}

// Variables returns what to add to the environment of a child process.
func (c Carrier) Variables() []string {
	if c.Parent == "" {
		return nil
	}
	return []string{"TRACEPARENT=" + c.Parent, "TRACESTATE=" + c.State}
}

func (c Carrier) spanContext() trace.SpanContext {
	if c.Parent == "" {
		return trace.SpanContext{}
	}
	fields := propagation.MapCarrier{ParentName: c.Parent, StateName: c.State}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), fields))
}

func carrierOf(span trace.SpanContext) Carrier {
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), fields)
	return Carrier{fields[ParentName], fields[StateName]}
}

func isLocal(span trace.SpanContext) bool { return span.IsValid() && !span.IsRemote() }
