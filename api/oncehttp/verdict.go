package oncehttp

import (
	"fmt"
	"net/http"

	"github.com/onceward/onceward/internal/guard/verdict"
)

// Verdict is what a response says about the work behind it. The first caller
// gets the response whatever the verdict, which decides what a retry gets.
type Verdict = verdict.Verdict

// The verdicts on a response.
const (
	Done    Verdict = verdict.Done    // The work succeeded, so the response is stored and replayed.
	Final   Verdict = verdict.Final   // It failed for good, so the response is replayed and the step is freed.
	NotRun  Verdict = verdict.NotRun  // Nothing happened, so the key is released and a retry runs.
	InDoubt Verdict = verdict.InDoubt // Nobody can tell, so a retry gets a 409 until the key is settled.

	// Unclear is for a policy, not for [Report]. It is a failure that may have come
	// after the effect: [Final] for a request with no step, and [InDoubt] for one with a step.
	Unclear Verdict = "unclear"
)

// VerdictHeader on a response overrides the policy. It is how [Report] works, and
// how a service behind a proxy reports. The guard removes it.
const VerdictHeader = "Onceward-Verdict"

// Report gives the verdict on the response that a guarded handler writes to w.
// Call it before the first write.
func Report(w http.ResponseWriter, verdict Verdict) { w.Header().Set(VerdictHeader, string(verdict)) }

// verdict returns the one that the handler reported, if it did.
func (rec *recorder) verdict() (verdict Verdict, reported bool, _ error) {
	lines := rec.header[VerdictHeader]
	for i, line := range lines {
		before := verdict
		if err := verdict.UnmarshalText([]byte(line)); err != nil {
			return InDoubt, true, fmt.Errorf("%s: %w", VerdictHeader, err)
		} else if i > 0 && verdict != before {
			return InDoubt, true, fmt.Errorf("%s: both %s and %s", VerdictHeader, before, verdict)
		}
	}
	return verdict, len(lines) > 0, nil
}
