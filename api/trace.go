package api

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/base/tracing"
)

// untraced reports whether a call gets no span here. That of a relayed call is for its remote caller to
// make. A backend may pass a call on to another Store, so it is given a quiet context.
func untraced(ctx context.Context) bool {
	return !tracing.On(ctx) || relay.IsRelayed(ctx) || tracing.IsQuiet(ctx)
}

// send executes prepared operations under a span, and gives its claims and marks the caller's
// traceparent. This must happen here, because a backend batches the calls of many callers.
func (s *Store) send(ctx context.Context, ops []Op) ([]Result, error) {
	if untraced(ctx) {
		return s.backend.Execute(ctx, ops)
	}
	for i, op := range ops {
		ops[i] = withTraceparent(ctx, op)
	}
	name, namespace := describe(ops)
	ctx, span := tracing.Start(ctx, name, trace.SpanKindClient)
	if !span.Started() {
		return s.backend.Execute(ctx, ops)
	}
	defer span.End()
	span.Set(tracing.Namespace, namespace)
	results, err := s.backend.Execute(tracing.Quiet(ctx), ops)
	switch {
	case err != nil:
		span.Fail(codeOf(err))
	case len(ops) > 1:
	case results[0].Err != nil:
		span.Fail(string(results[0].Err.Code))
	default:
		span.Set(tracing.Outcome, string(results[0].Outcome))
		if (name == "claim" || name == "mark") && results[0].Outcome != Claimed {
			span.Link(results[0].Record.Traceparent)
		}
	}
	return results, err
}

// list reads a page under a span. It starts no trace of its own, because workers poll with it.
func (s *Store) list(ctx context.Context, list List) (Page, error) {
	if untraced(ctx) || !tracing.Active(ctx) {
		return s.backend.List(ctx, list)
	}
	ctx, span := tracing.Start(ctx, "list", trace.SpanKindClient)
	defer span.End()
	span.Set(tracing.Namespace, list.Namespace)
	page, err := s.backend.List(tracing.Quiet(ctx), list)
	if err != nil {
		span.Fail(codeOf(err))
	}
	return page, err
}

func withTraceparent(ctx context.Context, op Op) Op {
	switch op := op.(type) {
	case Claim:
		if parent := tracing.Sampled(ctx); parent != "" {
			op.Traceparent = cmp.Or(op.Traceparent, parent)
			return op
		}
	case Mark:
		if parent := tracing.Sampled(ctx); parent != "" {
			op.Traceparent = cmp.Or(op.Traceparent, parent)
			return op
		}
	}
	return op
}

// describe returns the name of a call's span, and the namespace if all its operations have the same.
func describe(ops []Op) (name, namespace string) {
	name, namespace = ops[0].describe()
	for _, op := range ops[1:] {
		name = "batch"
		if _, other := op.describe(); other != namespace {
			return name, ""
		}
	}
	return name, namespace
}

func (c Claim) describe() (string, string)   { return "claim", c.Namespace }
func (c Commit) describe() (string, string)  { return "commit", c.Namespace }
func (l Lookup) describe() (string, string)  { return "lookup", l.Namespace }
func (r Renew) describe() (string, string)   { return "renew", r.Namespace }
func (a Abandon) describe() (string, string) { return "abandon", a.Namespace }
func (r Release) describe() (string, string) { return "release", r.Namespace }
func (s Seal) describe() (string, string)    { return "seal", s.Namespace }
func (m Mark) describe() (string, string)    { return "mark", m.Namespace }
func (r Reopen) describe() (string, string)  { return "reopen", r.Namespace }
func (r Redact) describe() (string, string)  { return "redact", r.Namespace }

func codeOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return string(e.Code)
	}
	return string(Unavailable)
}
