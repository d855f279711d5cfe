// Package check judges a history. The checks overlap on purpose: the model
// trusts the store's clock and sees one group at a time, and the others do not.
package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/model"
)

// Name names a check.
type Name string

// The checks. All but the last two find fault with the store; those find that
// the run proves too little.
const (
	Linearizable Name = "linearizable"
	Tokens       Name = "tokens"
	Time         Name = "time"
	Calls        Name = "calls"
	Ledger       Name = "ledger"
	ReadBack     Name = "read-back"
	Replicas     Name = "replicas"
	Progress     Name = "progress"
	Decided      Name = "decided"
	Coverage     Name = "coverage"
)

// How many of a check's violations are written out, and how many are drawn.
const maxExamples, maxViews = 5, 2

// Result is what one check found.
type Result struct {
	Name       Name     `json:"name"`
	Summary    string   `json:"summary"` // of what it looked at
	Violations int      `json:"violations"`
	Examples   []string `json:"examples,omitempty"`
}

// Passed reports whether the check found nothing wrong.
func (r *Result) Passed() bool { return r.Violations == 0 }

func (r *Result) fail(format string, args ...any) {
	r.Violations++
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, fmt.Sprintf(format, args...))
	}
}

func (r *Result) summarize(format string, args ...any) { r.Summary = fmt.Sprintf(format, args...) }

// Verdict is the judgement of a history.
type Verdict struct {
	Passed  bool     `json:"passed"`
	Checks  []Result `json:"checks"`
	Figures Figures  `json:"figures"`

	// Views has Porcupine's page for the simplest groups that are not linearizable.
	Views []string `json:"-"`
}

// Faulted returns the checks that found fault with the store.
func (v *Verdict) Faulted() (names []Name) {
	for _, r := range v.Checks {
		if !r.Passed() && r.Name != Decided && r.Name != Coverage {
			names = append(names, r.Name)
		}
	}
	return names
}

// judge is a history, and the figures that the checks have drawn from it so far.
type judge struct {
	*history.History
	Figures
	epoch    history.Time
	answered []*history.Send
}

// Judge runs every check. The timeout bounds the search for legal orders.
func Judge(h *history.History, timeout time.Duration) Verdict {
	j := &judge{History: h, epoch: history.TimeOf(h.Began)}
	for i := range h.Sends {
		if h.Sends[i].Answer != nil {
			j.answered = append(j.answered, &h.Sends[i])
		}
	}
	search := model.Search(h, timeout)
	j.Operations, j.Unanswered = search.Operations, search.Unanswered
	j.count()

	var verdict Verdict
	run := func(name Name, check func(*Result)) {
		r := Result{Name: name}
		check(&r)
		verdict.Checks = append(verdict.Checks, r)
	}
	run(Linearizable, func(r *Result) {
		r.summarize("%d operations, %d of them writes with no answer, have a legal order", search.Operations, search.Unanswered)
		for _, violation := range search.Violations {
			r.fail("%s", violation.Text)
			if len(verdict.Views) < maxViews {
				verdict.Views = append(verdict.Views, violation.View)
			}
		}
	})
	run(Tokens, j.tokens)
	run(Time, j.time)
	run(Calls, j.calls)
	run(Ledger, j.ledger)
	run(ReadBack, j.readBack)
	run(Replicas, j.replicas)
	run(Progress, j.progress)
	run(Decided, func(r *Result) {
		r.summarize("%d groups of keys and steps were to be searched", search.Groups)
		if search.Undecided > 0 {
			r.fail("%d were not decided in %s; check the history again with a longer --check-timeout", search.Undecided, timeout)
		}
	})
	run(Coverage, j.coverage)

	verdict.Figures = j.Figures
	verdict.Passed = !slices.ContainsFunc(verdict.Checks, func(r Result) bool { return !r.Passed() })
	return verdict
}

// grantID identifies one grant of a key.
type grantID struct {
	history.Name
	token api.Token
}

func grantOf(r *history.Record) grantID { return grantID{r.Name(), r.Token} }

func (j *judge) describe(send *history.Send) string { return j.Describe(&send.Call) }
