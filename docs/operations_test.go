//go:build linux

package docs_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

func runPage(t *testing.T, page string, patterns ...string) string {
	binary, err := testkit.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return testkit.RunPage(t, binary, page, nil, patterns...)
}

func TestTheOperationsPageWorksWordForWord(t *testing.T) {
	out := runPage(t, "operations.md")
	// The page looks the key up three times: after the change of members, the restore and the recovery.
	if got := strings.Count(out, "\n"+`{"charge":"ch_1"}`); got != 3 {
		t.Errorf("the result was printed %d times:\n%s", got, out)
	}
}

func TestTheAuditGuideWorksWordForWord(t *testing.T) {
	runPage(t, "guides/audit.md",
		`claim +pending +\d+ +shop .*\n.* abandon +in_doubt .*\n.* release +released +\d+ +alice +checked with the bank\n.* claim .*\n.* commit +committed +\d+ +shop`,
		`"op":"release".*"actor":"alice"`,
		`\nstore/.*\n(?s:.*)is in no file of(?s:.*)\nin no file\n`,
		`\nreplay: (?s:.*)over_limit: max_ttl(?s:.*)over_limit: max_open(?s:.*)\nok\n(?s:.*)Deleted 1 record`,
	)
}

func TestTheGuideToKeysInDoubtWorksWordForWord(t *testing.T) {
	downstreamKey := regexp.MustCompile(`[0-9a-f]{32}`).FindString(read(t, "guides/in-doubt.md"))
	runPage(t, "guides/in-doubt.md", `\npayments +pay-7 +in_doubt .* `+downstreamKey+` +the bank timed out\n`,
		`pay-7 in payments: committed(?s:.*)pay-8 in payments: committed(?s:.*)the key is free(?s:.*)\n1 would be released(?s:.*)\n1 released`)
}
