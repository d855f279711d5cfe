package members

import (
	"testing"

	"github.com/onceward/onceward/raftfsm/internal/peer"
)

func TestWhichReportsProveACopy(t *testing.T) {
	runs := []*peer.Progress{{Process: 1, Term: 2, Index: 10}, {Process: 2, Term: 3, Index: 20}, {Process: 3, Term: 5, Index: 30}}
	for name, c := range map[string]struct {
		seen *peer.Progress
		copy bool
	}{
		"none":                                {nil, false},
		"of the present run":                  {&peer.Progress{Process: 3, Term: 9, Index: 99}, false},
		"at the end of a run":                 {&peer.Progress{Process: 1, Term: 3, Index: 20}, false},
		"beyond the last entry of a run":      {&peer.Progress{Process: 1, Term: 3, Index: 21}, true},
		"beyond the last term of a run":       {&peer.Progress{Process: 1, Term: 4, Index: 20}, true},
		"of a run from before the list":       {&peer.Progress{Process: 7, Term: 2, Index: 10}, false},
		"of a run that is missing":            {&peer.Progress{Process: 7, Term: 2, Index: 11}, true},
		"of the release, between two runs":    {&peer.Progress{Term: 4, Index: 25}, false},
		"of the release, beyond the last run": {&peer.Progress{Term: 5, Index: 31}, true},
	} {
		if got := fallsShort(runs, c.seen) != nil; got != c.copy {
			t.Errorf("a report %s: got %t", name, got)
		}
	}
}
