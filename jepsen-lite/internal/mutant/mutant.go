// Package mutant plants bugs in onceward, to show that the checks can fail. A
// bug is a few edits, which reach the compiler through `go build -overlay` and
// never touch the source.
package mutant

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/jepsen-lite/internal/check"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// Mutant is a bug, and the way to bring it out.
type Mutant struct {
	Name   string
	Bug    string
	Faults []history.FaultKind

	// Variant, if set, is the only one of those faults to do. A bug that shows in
	// a race then has many chances in a short run.
	Variant string

	// CaughtBy must fail for the bug to count as caught. A mutant that only
	// crashed would show nothing about the checks.
	CaughtBy check.Name

	edits []edit
}

// edit replaces text that a file, given from the root, has exactly once.
type edit struct{ file, old, new string }

// Build compiles the mutant to binary, and leaves its files beside that.
func (m *Mutant) Build(ctx context.Context, binary string) error {
	root, err := cluster.SourceDir(ctx)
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
	return cluster.BuildOverlaid(ctx, binary, binary+".json")
}

// apply returns the edited files, by path.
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
