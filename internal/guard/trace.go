package guard

import (
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/tracing"
)

// Describe puts what a guard did with a request in that request's span.
func Describe(span tracing.Span, o Outcome) {
	switch {
	case o.InDoubt:
		span.Set(tracing.Outcome, tracing.Doubt)
		span.Fail(string(once.InDoubt))
	case o.Ran:
		span.Set(tracing.Outcome, tracing.Run)
	case o.Replayed:
		span.Set(tracing.Outcome, tracing.Replay)
	case o.Refusal != "":
		span.Set(tracing.Outcome, tracing.Refusal)
		span.Fail(o.Refusal)
	}
}
