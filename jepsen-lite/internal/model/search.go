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

// maxIllegal is how many illegal groups end the search. Proving a group illegal costs far more than
// finding a legal order, and with a broken store most groups are illegal.
const maxIllegal = 5

// Result is what the search found.
type Result struct {
	Groups     int
	Operations int // the operations in groups that were found linearizable
	Unanswered int // those of them that had no answer
	Undecided  int // the groups whose search timed out

	Violations []Violation // the simplest first
}

// Search looks for a legal order of each group in the history. The timeout is for all groups
// together.
func Search(h *history.History, timeout time.Duration) Result {
	groups, deadline := groupsOf(h.Sends), time.Now().Add(timeout)
	// Search the easy groups first, so that a hard one which uses up the time cannot hide them.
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

// search looks for a legal order of one group. A guess is an unanswered write that no answer shows
// a trace of. Such writes can be ordered in very many ways, and few are ever needed, so search
// first lets none take effect, and then allows one more in each round. Any round can prove the
// group legal, but only the last can prove it illegal.
func (g group) search(deadline time.Time) porcupine.CheckResult {
	ops, b, all := g.operations(), (bounds{answerTimes: g.answerTimes()}), g.unanswered()
	for ; ; b.guesses++ {
		left := time.Until(deadline)
		if left <= 0 { // Porcupine would take zero to mean no timeout.
			return porcupine.Unknown
		}
		result := porcupine.CheckOperationsTimeout(b.specification(0), ops, left)
		if result != porcupine.Illegal || b.guesses == all {
			return result
		}
	}
}

// specification returns the model in Porcupine's form. Its descriptions count time from epoch.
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
		DescribeOperation:         func(in, _ any) string { return withoutMarkup(in.(input).label()) },
		DescribeOperationMetadata: func(in any) string { return withoutMarkup(in.(input).describe(epoch)) },
		DescribeState:             func(s any) string { return withoutMarkup(s.(*state).describe(epoch)) },
	}
	return spec.ToModel()
}
