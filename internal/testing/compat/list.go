package compat

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const updateCommand = "go test ./internal/testing/compat ./cmd/onceward -run TestCompat -update-api"

var update = flag.Bool("update-api", false, "add new features to the lists in docs/api")

// Check compares the list at path, in docs/api, with the features that exist and those that the
// docs show. It fails the test if a listed feature neither exists nor is in the changelog, or if a
// feature is shown but not listed. With -update-api, it adds the missing lines instead of failing
// on them.
func Check(t *testing.T, path string, features, shown []string) {
	t.Helper()
	changelog, err := os.ReadFile(filepath.Join(filepath.Dir(path), "../../CHANGELOG.md"))
	if err == nil {
		err = check(path, features, shown, string(changelog), *update)
	}
	if err != nil {
		t.Error(err)
	}
}

func check(path string, features, shown []string, changelog string, add bool) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	listed := linesOf(string(data))

	var errs []error
	if gone := without(listed, slices.Concat(features, linesOf(changelog))); len(gone) > 0 {
		errs = append(errs, fmt.Errorf("this breaks a promise: %s lists what is gone or has changed:\n\t%s\n"+
			"if users gain by that, say so in CHANGELOG.md, with the step to take, and copy these lines there", path, strings.Join(gone, "\n\t")))
	}
	if add {
		all := sorted(slices.Concat(listed, shown))
		errs = append(errs, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	} else if fresh := without(shown, listed); len(fresh) > 0 {
		errs = append(errs, fmt.Errorf("%s does not list these yet:\n\t%s\nto promise them, run: %s", path, strings.Join(fresh, "\n\t"), updateCommand))
	}
	return errors.Join(errs...)
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(sorted(lines), func(line string) bool { return slices.Contains(others, line) })
}

func sorted(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
