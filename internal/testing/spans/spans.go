// Package spans records spans, and writes a trace as one line for a test to compare.
package spans

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// Span is what tests look at in a span.
type Span struct {
	ID, Parent, Name string
	Attributes       map[string]string
	Links            []string // the ids of spans
}

// Outline describes the descendants of a span, given all spans in the order of their start. A span
// is written as its name without "onceward.", ":" and its outcome, "!" and the code of its error,
// ">" and each span that it links to, and its children in parentheses.
func Outline(all []Span, parent string) string {
	var children []string
	for _, s := range all {
		if s.Parent != parent {
			continue
		}
		labels := []string{s.label()}
		for _, link := range s.Links {
			target := Span{Name: "unknown"}
			if i := slices.IndexFunc(all, func(s Span) bool { return s.ID == link }); i >= 0 {
				target = all[i]
			}
			labels = append(labels, target.label())
		}
		text := strings.Join(labels, ">")
		if below := Outline(all, s.ID); below != "" {
			text += "(" + below + ")"
		}
		children = append(children, text)
	}
	return strings.Join(children, " ")
}

func (s Span) label() string {
	text := strings.TrimPrefix(s.Name, "onceward.")
	if outcome := s.Attributes["onceward.outcome"]; outcome != "" {
		text += ":" + outcome
	}
	if code := s.Attributes["error.type"]; code != "" {
		text += "!" + code
	}
	return text
}

// Secret is text that no span may hold. Tests put it in keys, results and errors.
const Secret = "s3cr3t"

// Recorder keeps the spans of one test. It leaves the global provider alone, so tests may run in parallel.
type Recorder struct {
	*tracetest.SpanRecorder
	tb       testing.TB
	provider *sdk.TracerProvider
}

// NewRecorder returns a recorder of every span.
func NewRecorder(tb testing.TB) *Recorder {
	r := tracetest.NewSpanRecorder()
	return &Recorder{r, tb, sdk.NewTracerProvider(sdk.WithSpanProcessor(r))}
}

// Want calls f in a new trace, and checks the [Outline] of that. It also checks that every span has
// ended, and that none holds [Secret].
func (r *Recorder) Want(outline string, f func(context.Context)) {
	r.tb.Helper()
	ctx, root := r.provider.Tracer("test").Start(r.tb.Context(), "test")
	f(ctx)
	root.End()
	var all []Span
	for _, s := range r.Started() {
		span := Span{ID: s.SpanContext().SpanID().String(), Parent: s.Parent().SpanID().String(), Name: s.Name(), Attributes: map[string]string{}}
		for _, a := range s.Attributes() {
			span.Attributes[string(a.Key)] = a.Value.AsString()
		}
		for _, link := range s.Links() {
			span.Links = append(span.Links, link.SpanContext.SpanID().String())
		}
		if whole := fmt.Sprint(span, s.Status(), len(s.Events())); strings.Contains(whole, Secret) || len(s.Events()) > 0 || s.EndTime().IsZero() {
			r.tb.Errorf("a span holds the secret or an event, or has not ended: %s", whole)
		}
		all = append(all, span)
	}
	if got := Outline(all, root.SpanContext().SpanID().String()); got != outline {
		r.tb.Errorf("the trace is\n\t%s\nwant\n\t%s", got, outline)
	}
}
