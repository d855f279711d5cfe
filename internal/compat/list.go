package compat

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

const updateCommand = "go test ./internal/compat ./cmd/onceward -run TestCompat -update-api"

var update = flag.Bool("update-api", false, "add new features to the lists in docs/api")

// Check fails the test unless the list at path has exactly these features.
// Under -update-api it first adds those that the list lacks.
func Check(t *testing.T, path string, features []string) {
	t.Helper()
	if err := check(path, features, *update); err != nil {
		t.Error(err)
	}
}

func check(path string, features []string, add bool) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	listed := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })

	var errs []error
	if gone := without(listed, features); len(gone) > 0 {
		errs = append(errs, fmt.Errorf("this breaks a promise: %s lists what is gone or has changed:\n\t%s", path, strings.Join(gone, "\n\t")))
	}
	if add {
		all := sorted(slices.Concat(listed, features))
		errs = append(errs, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	} else if fresh := without(features, listed); len(fresh) > 0 {
		errs = append(errs, fmt.Errorf("%s does not list these yet:\n\t%s\nto promise them, run: %s", path, strings.Join(fresh, "\n\t"), updateCommand))
	}
	return errors.Join(errs...)
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(sorted(lines), func(line string) bool { return slices.Contains(others, line) })
}

func sorted(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
