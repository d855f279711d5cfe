package mutant

import (
	"strings"
	"testing"
)

// If this fails, the product has changed under a mutant. Plant the same bug in
// the new code, and see that `go run ./jepsen-lite mutants NAME` catches it.
func TestEveryMutantFitsTheSource(t *testing.T) {
	for _, m := range All(true) {
		if sources, err := m.apply("../../.."); err != nil || len(sources) == 0 {
			t.Errorf("%s: %d files, %v", m.Name, len(sources), err)
		}
	}
}

func TestAMutantThatDoesNotFitIsRefused(t *testing.T) {
	for _, old := range []string{"no such text", "\n"} {
		m := Mutant{edits: []edit{{"go.mod", old, ""}}}
		if _, err := m.apply("../../.."); err == nil || !strings.Contains(err.Error(), "out of date") {
			t.Errorf("%q: got %v", old, err)
		}
	}
}
