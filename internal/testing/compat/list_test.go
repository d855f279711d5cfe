package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPromiseIsBrokenOnlyThroughTheChangelog(t *testing.T) {
	for name, tt := range map[string]struct {
		features, shown, changelog string
		add                        bool
		complaint                  string
		after                      string
	}{
		"no change":                {"c b", "c b", "", false, "", "b\nc\n"},
		"a removal":                {"b", "b", "c is gone", false, "breaks a promise", "b\nc\n"},
		"a removal that is logged": {"b", "b", "<!--\nc\n-->", false, "", "b\nc\n"},
		"no longer shown":          {"b c", "b", "", false, "", "b\nc\n"},
		"an addition":              {"a b c", "a b c", "", false, updateCommand, "b\nc\n"},
		"one that no doc shows":    {"a b c", "b c", "", true, "", "b\nc\n"},
		"an update":                {"c b a", "c b a", "", true, "", "a\nb\nc\n"},
		"a removal, updated":       {"a b", "a b", "", true, "breaks a promise", "a\nb\nc\n"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "list.txt")
			if err := os.WriteFile(path, []byte("b\nc\n"), 0o644); err != nil {
				t.Fatal(err)
			}
			err := check(path, strings.Fields(tt.features), strings.Fields(tt.shown), tt.changelog, tt.add)
			if (err == nil) != (tt.complaint == "") || err != nil && !strings.Contains(err.Error(), tt.complaint) {
				t.Errorf("got %v, want %q", err, tt.complaint)
			}
			if after, _ := os.ReadFile(path); string(after) != tt.after {
				t.Errorf("the list is %q, want %q", after, tt.after)
			}
		})
	}
}
