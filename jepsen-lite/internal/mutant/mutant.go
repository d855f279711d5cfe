// Package mutant plants bugs in onceward, to show that the checks can fail. A bug is a few text
// edits, which reach the compiler through `go build -overlay` and never change the source tree.
package mutant

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// Mutant is a planted bug, with the faults that expose it and the check that must catch it.
type Mutant struct {
	Name   string
	Bug    string
	Faults []history.FaultKind

	// Variant, if set, is the only variant of those faults to inject. That gives a bug which
	// depends on a race many chances to show in a short run.
	Variant string

	LogStore string // if set, the only log store under which the bug shows
	// Simulated is set if only the simulation can expose the bug.
	Simulated bool
	// CaughtBy is the check that must fail for the bug to count as caught. Any failure would not
	// do, because a mutant that merely crashed would prove nothing about the checks.
	CaughtBy check.Name

	edits []edit
}

// edit replaces old with new in a file, whose path is relative to the repository's root. The file
// must contain old exactly once.
type edit struct{ file, old, new string }

// Build is [cluster.Build] with the bug. It writes the edited sources beside it.
func (m *Mutant) Build(ctx context.Context, binary string, simulated bool) error {
	root, err := launch.SourceDir(ctx)
	if err != nil {
		return err
	}
	sources, err := m.apply(root)
	if err != nil {
		return err
	}
	replace := map[string]string{} // from each source file to its edited copy
	for path, text := range sources {
		replace[path] = fmt.Sprintf("%s-%d.go", binary, len(replace))
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return err
	}
	if err := os.WriteFile(binary+".json", text, 0o600); err != nil {
		return err
	}
	return cluster.Build(ctx, binary, simulated, binary+".json")
}

// apply returns the edited text of each file that the mutant changes, by path.
func (m *Mutant) apply(root string) (map[string]string, error) {
	sources := map[string]string{}
	for _, e := range m.edits {
		path := filepath.Join(root, e.file)
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			sources[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		}
		if count := strings.Count(sources[path], e.old); count != 1 {
			return nil, fmt.Errorf("the mutant %s is out of date: %s has %q %d times, not once", m.Name, e.file, e.old, count)
		}
		sources[path] = strings.Replace(sources[path], e.old, e.new, 1)
	}
	return sources, nil
}
