package batcher

import (
	"fmt"
	"testing"

	"github.com/onceward/onceward/api"
)

// The flood always has one full group waiting, so its line is empty after each turn.
func TestAFloodTakesNoMoreThanItsShare(t *testing.T) {
	for name, namespace := range map[string]func(int) string{
		"in one namespace":           func(int) string { return "flood" },
		"in a new one for each call": func(i int) string { return fmt.Sprint(i) },
	} {
		q := queue{lines: map[lineName]*line{}}
		for range 100 {
			q.push(&call{line: lineName{namespace: "victim"}, load: load{ops: 1}})
		}
		floods := 0
		for flooding := false; q.lines[lineName{namespace: "victim"}] != nil && floods < 1000; q.pop(0) {
			if !flooding {
				floods++
				q.push(&call{line: lineName{namespace: namespace(floods), many: true}, load: load{ops: maxGroupOps}})
			}
			next, _ := q.next(func(*call) bool { return false })
			flooding = !next.line.many
		}
		if floods > 50 || namespace(1) == namespace(2) && floods > 2 {
			t.Errorf("%s: 100 small calls waited for %d full groups", name, floods)
		}
	}
}

func TestACallForSeveralNamespacesWaitsInTheLineOfNone(t *testing.T) {
	for second, want := range map[string]string{"flood": "flood", "victim": ""} {
		c := &call{batch: []api.Op{api.Mark{Namespace: "flood"}, api.Claim{Namespace: second}}}
		if got := lineOf(c).namespace; got != want {
			t.Errorf("with %s: got %q", second, got)
		}
	}
}
