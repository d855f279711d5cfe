package model

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// maxIllegal ends the search early. Refuting a group costs far more than
// passing one, and a broken store fails most of them.
const maxIllegal = 5

// Verdict is what the search found.
type Result struct {
	Groups     int
	Operations int // in the groups that were found linearizable
	Unanswered int // of those
	Undecided  int // groups that the time did not suffice for

	Violations []Violation // the simplest first
}

// Search looks for a legal order of each group of the history, for at most
// timeout in all.
func Search(h *history.History, timeout time.Duration) Result {
	groups, deadline := groupsOf(h.Sends), time.Now().Add(timeout)
	// The easy go first, so that one which takes all the time hides no others.
	slices.SortStableFunc(groups, func(a, b group) int {
		return cmp.Or(cmp.Compare(a.unanswered(), b.unanswered()), cmp.Compare(len(a), len(b)))
	})

	results := make([]porcupine.CheckResult, len(groups))
	var next, illegal atomic.Int64
	var searching sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		searching.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(groups)) && illegal.Load() < maxIllegal; i = next.Add(1) - 1 {
				results[i] = groups[i].search(deadline)
				if results[i] == porcupine.Illegal {
					illegal.Add(1)
				}
			}
		})
	}
	searching.Wait()

	result := Result{Groups: len(groups)}
	for i, g := range groups {
		switch results[i] {
		case porcupine.Ok:
			result.Operations += len(g)
			result.Unanswered += g.unanswered()
		case porcupine.Unknown:
			result.Undecided++
		case porcupine.Illegal:
			result.Violations = append(result.Violations, explain(h, g, max(time.Until(deadline), time.Second)))
		}
	}
	return result
}

// search allows no guesses at first, and then ever more. Writes that expire
// unseen can have come in very many orders, and few are ever needed. An order
// with few guesses is legal all the same; only the last search can refute.
func (g group) search(deadline time.Time) porcupine.CheckResult {
	ops, b, all := g.operations(), (bounds{nows: g.nows()}), g.unanswered()
	for ; ; b.guesses++ {
		left := time.Until(deadline)
		if left <= 0 { // to Porcupine, zero is for ever
			return porcupine.Unknown
		}
		result := porcupine.CheckOperationsTimeout(b.specification(0), ops, left)
		if result != porcupine.Illegal || b.guesses == all {
			return result
		}
	}
}

// specification returns the model. Its descriptions count time from epoch.
func (b bounds) specification(epoch history.Time) porcupine.Model {
	spec := porcupine.NondeterministicModel{
		Init: func() []any { return []any{new(state)} },
		Step: func(s, in, _ any) (next []any) {
			for _, s := range b.step(s.(*state), in.(input)) {
				next = append(next, s)
			}
			return next
		},
		Equal:                     func(a, b any) bool { return a.(*state).equal(b.(*state)) },
		Hash:                      func(s any) uint64 { return s.(*state).hash() },
		DescribeOperation:         func(in, _ any) string { return inert(in.(input).label()) },
		DescribeOperationMetadata: func(in any) string { return inert(in.(input).describe(epoch)) },
		DescribeState:             func(s any) string { return inert(s.(*state).describe(epoch)) },
	}
	return spec.ToModel()
}
