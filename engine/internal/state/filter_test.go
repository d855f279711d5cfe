package state

import (
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAFullFilterExcludesNearlyAllOtherNamesAndNoneOfItsOwn(t *testing.T) {
	f, err := newFilter(0)
	must(t, err)
	through := 0
	for n := range minFilterNames {
		f.add(fmt.Append(nil, "in", n))
	}
	for n := range minFilterNames {
		if f.excludes(fmt.Append(nil, "in", n)) {
			t.Fatalf("name %d is excluded", n)
		}
		if !f.excludes(fmt.Append(nil, "out", n)) {
			through++
		}
	}
	if through > minFilterNames/50 {
		t.Errorf("%d of %d absent names get through", through, minFilterNames)
	}
}

// The keys also outgrow both layers, so that they are found in every place.
func TestNoKeyIsForgottenWhileTheFilterIsReplaced(t *testing.T) {
	m := machineWith(t, false)
	current := func() *filter {
		m.mu.RLock()
		defer m.mu.RUnlock()
		return m.published.filter
	}
	const each = 1000
	batch := func(n int, attempt string) (marks []api.Op) {
		for i := range each {
			key := fmt.Sprint(i, "/", n)
			marks = append(marks, api.Mark{Namespace: "n", Key: key, Step: key, Attempt: attempt, TTL: time.Hour})
		}
		return marks
	}
	testkit.Eventually(t, "there is a filter", func() bool { return current() != nil })
	first, batches := current(), 0
	for ; current() == first; batches++ {
		_, err := m.Apply(Entry{Index: m.Position().Index + 1, Stamp: 1, Batches: [][]api.Op{batch(batches, "a")}})
		must(t, err)
		if batches > 2*minFilterNames/each {
			testkit.Eventually(t, "the filter is replaced", func() bool { return current() != first })
		}
	}
	for n := range batches {
		ops := batch(n, "b")[:each/10]
		for _, op := range ops {
			ops = append(ops, api.Lookup{Namespace: "n", Step: op.(api.Mark).Step})
		}
		results, err := m.Read([][]api.Op{ops})
		must(t, err)
		for i, result := range results[0] {
			if result.Record.State != api.StateCommitted {
				t.Fatalf("%+v finds %+v", ops[i], result)
			}
		}
	}
}
