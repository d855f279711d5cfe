package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// examplesPrinted is how many violations of each check are printed on the terminal.
const examplesPrinted = 2

// Print writes the summary.
func (r *Report) Print(w io.Writer) {
	for _, c := range r.Checks {
		if c.Passed() {
			fmt.Fprintf(w, "ok    %-13s %s\n", c.Name, c.Summary)
			continue
		}
		fmt.Fprintf(w, "FAIL  %-13s %s\n", c.Name, count(c.Violations, "violation"))
		for _, example := range c.Examples[:min(len(c.Examples), examplesPrinted)] {
			bullet := "-"
			for line := range strings.SplitSeq(example, "\n") {
				fmt.Fprintf(w, "      %s %s\n", bullet, history.Printable(line))
				bullet = " "
			}
		}
	}
	fmt.Fprintln(w)
	fmt.Fprintf(w, "claims:  %s\nlookups: %s\n", r.Claims, r.Lookups)
	if r.LeaderLoss.Count > 0 {
		fmt.Fprintf(w, "writes resumed after a lost leader in %s\n", r.LeaderLoss)
	}
	fmt.Fprintf(w, "\n%s\n", r.Headline())
}

// Headline says in a sentence how the run ended.
func (r *Report) Headline() string {
	switch {
	case r.Passed:
		return fmt.Sprintf("Passed: no violation in %d operations under %s", r.Figures.Operations, count(r.Figures.Faults, "fault"))
	case len(r.Faulted()) > 0:
		return "Failed: the store broke its contract"
	}
	return "Failed: the run proves too little"
}

func count(n int, noun string) string {
	return english.Plural(n, noun, "")
}

func (l Latency) String() string {
	return fmt.Sprintf("%.0f a second, p50 %.1f ms, p99 %.1f ms", l.PerSecond, l.P50, l.P99)
}

func (s Spread) String() string {
	if s.Count == 1 {
		return fmt.Sprintf("%.2f s", s.Median)
	}
	return fmt.Sprintf("%.2f s at the median of %d, and %.2f s at most", s.Median, s.Count, s.Longest)
}
