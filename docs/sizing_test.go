//go:build linux

package docs_test

import "testing"

func TestTheMoveOfANamespaceWorksWordForWord(t *testing.T) {
	runPage(t, "sizing.md",
		`is closed\.(?s:.*)over_limit: closed(?s:.*)Restored 1 record (?s:.*)is serving\.`,
		`\n\{"charge":"ch_1"\}(?s:.*)\nclaimed: (?s:.*)forbidden: elsewhere: the namespace "payments"(?s:.*)forbidden: elsewhere: the namespace "reports"`,
		`Deleted 1 record .* No key can run again(?s:.*)\npayments +0 .* elsewhere .*\nreports +1 .* serving `,
	)
}
