// Package check decides whether a history keeps the store's contract.
//
// The checks overlap on purpose. The linearizability check trusts the store's clock, and sees only
// one group of keys at a time. The others compare the clock with real time, and look across groups.
// Every check reads the history and nothing else.
package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/model"
)

// Name is the name of a check, as reports show it.
type Name string

// These are the checks, which docs/safety.md describes. A failure of Decided or Coverage means that
// the run proved too little. A failure of any other means that the store is at fault.
const (
	Linearizable Name = "linearizable"
	Tokens       Name = "tokens"
	Time         Name = "time"
	Calls        Name = "calls"
	Ledger       Name = "ledger"
	ReadBack     Name = "read-back"
	Events       Name = "events"
	Replicas     Name = "replicas"
	Progress     Name = "progress"
	Decided      Name = "decided"
	Coverage     Name = "coverage"
)

// A report describes at most maxExamples violations of each check, and draws at most maxViews.
const maxExamples, maxViews = 5, 2

// Result is what one check found.
type Result struct {
	Name       Name     `json:"name"`
	Summary    string   `json:"summary"` // what the check examined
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

// Judgement is what all the checks found in one history.
type Judgement struct {
	Passed  bool     `json:"passed"`
	Checks  []Result `json:"checks"`
	Figures Figures  `json:"figures"`

	// Views holds Porcupine's HTML visualisation of the simplest groups that are not linearizable.
	Views []string `json:"-"`
}

// Faulted returns the failed checks that show the store to be at fault.
func (j *Judgement) Faulted() (names []Name) {
	for _, r := range j.Checks {
		if !r.Passed() && r.Name != Decided && r.Name != Coverage {
			names = append(names, r.Name)
		}
	}
	return names
}

// judge holds the history that is being checked, and the figures that the checks have counted.
type judge struct {
	*history.History
	Figures
	epoch    history.Time
	answered []*history.Send
}

// Judge runs every check on h. The timeout limits the search for a linearizable order.
func Judge(h *history.History, timeout time.Duration) Judgement {
	j := &judge{History: h, epoch: history.TimeOf(h.Began)}
	for i := range h.Sends {
		if h.Sends[i].Answer != nil {
			j.answered = append(j.answered, &h.Sends[i])
		}
	}
	search := model.Search(h, timeout)
	j.Operations, j.Unanswered = search.Operations, search.Unanswered
	j.count()

	var judgement Judgement
	run := func(name Name, check func(*Result)) {
		r := Result{Name: name}
		check(&r)
		judgement.Checks = append(judgement.Checks, r)
	}
	run(Linearizable, func(r *Result) {
		r.summarize("%d operations, %d of them writes with no answer, have a legal order", search.Operations, search.Unanswered)
		for _, violation := range search.Violations {
			r.fail("%s", violation.Text)
			if len(judgement.Views) < maxViews {
				judgement.Views = append(judgement.Views, violation.View)
			}
		}
	})
	run(Tokens, j.tokens)
	run(Time, j.time)
	run(Calls, j.calls)
	run(Ledger, j.ledger)
	run(ReadBack, j.readBack)
	run(Events, j.events)
	run(Replicas, j.replicas)
	run(Progress, j.progress)
	run(Decided, func(r *Result) {
		r.summarize("%d groups of keys and steps were to be searched", search.Groups)
		if search.Undecided > 0 {
			r.fail("%d were not decided in %s; check the history again with a longer --check-timeout", search.Undecided, timeout)
		}
	})
	run(Coverage, j.coverage)

	judgement.Figures = j.Figures
	judgement.Passed = !slices.ContainsFunc(judgement.Checks, func(r Result) bool { return !r.Passed() })
	return judgement
}

// grantID identifies one grant of a key.
type grantID struct {
	history.Name
	token api.Token
}

func grantOf(r *history.Record) grantID { return grantID{r.Name(), r.Token} }

func (j *judge) describe(send *history.Send) string { return j.Describe(&send.Call) }
