package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// WriteTables prints the report as Markdown that also reads well in a terminal.
func (r *Report) WriteTables(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s.\n", r.Began.Format(time.DateOnly), r.Machine)
	fmt.Fprintf(&text, "Medians (min to max) of %d rounds of %g s, each after a warm-up of %g s. Lookups are of %d keys.\n",
		r.Settings.Rounds, r.Settings.Duration, r.Settings.Warmup, r.Settings.Keys)
	fmt.Fprintf(&text, "The callers' process has GOGC=%s, for every system alike.\n", r.Machine.GOGC)
	if r.Settings.Delay > 0 {
		fmt.Fprintf(&text, "A round trip between the nodes of a replicated system is %g ms longer.\n", r.Settings.Delay)
	}
	for _, skipped := range r.Skipped {
		fmt.Fprintf(&text, "Skipped %s: %s.\n", skipped.System, skipped.Reason)
	}
	for _, t := range []table{
		r.systemsTable(),
		r.figuresTable(cyclesMany, lookupsMany, cyclesApart, cyclesOne, lookupsOne),
		r.figuresTable(claimP50, claimP99, pacedP50, lookupP50, lookupP99),
		r.ratiosTable(),
	} {
		t.write(&text)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) systemsTable() table {
	t := table{{"system", "version", "replicated", "a write waits for"}}
	for _, s := range r.Systems {
		replicated := "no"
		if s.Nodes > 1 {
			replicated = fmt.Sprintf("on %d nodes", s.Nodes)
		}
		t = append(t, []string{s.Title, s.Version, replicated, s.WaitsFor})
	}
	return t
}

func (r *Report) figuresTable(columns ...figure) table {
	columns = slices.DeleteFunc(columns, func(f figure) bool { return !r.has(f) })
	if len(columns) == 0 {
		return nil
	}
	t := table{{"system"}}
	for _, f := range columns {
		t[0] = append(t[0], f.title)
	}
	for _, s := range r.Systems {
		row := []string{s.Title}
		for _, f := range columns {
			cell := ""
			if v, ok := r.spread(s.Name, f); ok {
				cell = fmt.Sprintf("%s (%s to %s)", number(v.median), number(v.min), number(v.max))
			}
			row = append(row, cell)
		}
		t = append(t, row)
	}
	return t
}

func (r *Report) ratiosTable() table {
	t := table{{"ours / theirs", "of", "we lead", "default log", "bolt log"}}
	onDefault, onBolt := r.ratios(defaultLog), r.ratios(boltLog)
	for _, c := range comparisons {
		cell := func(ratios map[string]float64) string {
			if ratio, ok := ratios[c.key]; ok {
				return number(ratio)
			}
			return ""
		}
		lead := "above 1"
		if c.figure.latency {
			lead = "below 1"
		}
		if cell(onDefault) != "" || cell(onBolt) != "" {
			t = append(t, []string{c.key, c.figure.title, lead, cell(onDefault), cell(onBolt)})
		}
	}
	return t
}

// table is a row of headings followed by rows of cells. All rows have the same length.
type table [][]string

// write formats the table as Markdown. It writes nothing if the table has only headings.
func (t table) write(text *strings.Builder) {
	if len(t) < 2 {
		return
	}
	widths, rule := make([]int, len(t[0])), make([]string, len(t[0]))
	for i := range widths {
		for _, row := range t {
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
		rule[i] = strings.Repeat("-", widths[i])
	}
	text.WriteString("\n")
	for _, row := range slices.Concat(t[:1], table{rule}, t[1:]) {
		for i, cell := range row {
			fmt.Fprintf(text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
	}
}
