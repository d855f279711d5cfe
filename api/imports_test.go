package api_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheAPIPackagesLinkNeitherPebbleNorRaft(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./...").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "onceward/api/client\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for dependency := range strings.FieldsSeq(string(out)) {
		if strings.Contains(dependency, "pebble") || strings.Contains(dependency, "raft") || strings.HasSuffix(dependency, "/engine") ||
			strings.HasSuffix(dependency, "/internal/rules") {
			t.Errorf("they import %s", dependency)
		}
	}
}
