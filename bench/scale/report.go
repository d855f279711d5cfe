//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/internal/harness/outfile"
)

const mebibyte = 1 << 20

type report struct {
	LogStore string  `json:"log_store,omitempty"`
	Growth   []size  `json:"growth,omitempty"`
	Against  []size  `json:"growth_against,omitempty"` // the same, of the binary in --against
	Steady   *steady `json:"steady,omitempty"`

	Footprint *footprint `json:"footprint,omitempty"`
}

func (r report) save(jsonPath, plotPath string) (err error) {
	if r.Growth == nil && r.Steady == nil && r.Footprint == nil {
		return nil // nothing was measured, so keep the files of an earlier run
	}
	if jsonPath != "" {
		err = outfile.SaveJSON(jsonPath, r)
	}
	if plotPath != "" {
		err = errors.Join(err, r.plot(plotPath))
	}
	return err
}

func (r report) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if r.Growth != nil {
		printGrowth(table, r.Growth)
	}
	if r.Against != nil {
		fmt.Fprintf(table, "\nThe binary in --against:")
		printGrowth(table, r.Against)
	}
	if r.Steady != nil {
		r.Steady.print(table)
	}
	if r.Footprint != nil {
		r.Footprint.print(table)
	}
	return table.Flush()
}

// row prints a title, and a cell for each column.
func row[Column any](w io.Writer, columns []Column, title string, cell func(Column) string) {
	for _, column := range columns {
		title += "\t" + cell(column)
	}
	fmt.Fprintln(w, title)
}

func printGrowth(w io.Writer, sizes []size) {
	fmt.Fprintln(w)
	row(w, sizes, "live keys", func(s size) string { return whole(s.Keys) })
	row(w, sizes, "marks/s while filling", func(s size) string { return whole(s.MarksPerSecond) })
	row(w, sizes, "replays/s, from disk", func(s size) string { return whole(s.ReplaysPerSecond) })
	cycles := func(title string, runs func(size) []float64) {
		row(w, sizes, title, func(s size) string { return whole(median(runs(s))) })
		row(w, sizes, "  of runs", func(s size) string { return each(runs(s), whole) })
		row(w, sizes, "  to the first size's", func(s size) string { return ratio(median(runs(s)), median(runs(sizes[0]))) })
	}
	cycles("fresh cycles/s, median", func(s size) []float64 { return s.FreshRuns })
	cycles("cycles/s while as many expire", func(s size) []float64 { return s.CycleRuns })
	row(w, sizes, "peak memory of each node, MiB", func(s size) string { return each(s.PeakMemory, mebibytes) })
	row(w, sizes, "state / snapshot / log, MiB", func(s size) string { return each([]uint64{s.Disk.State, s.Disk.Snapshot, s.Disk.Log}, mebibytes) })
	row(w, sizes, "bytes a key, state", func(s size) string { return whole(s.StateBytesPerKey) })
	row(w, sizes, "bytes a key, all three", func(s size) string { return whole(s.BytesPerKey) })
	row(w, sizes, "ready after SIGTERM, s", func(s size) string { return fmt.Sprintf("%.2f", s.ReadyAfterTerm) })
	row(w, sizes, "ready after SIGKILL, s", func(s size) string { return fmt.Sprintf("%.2f", s.ReadyAfterKill) })
	row(w, sizes, "cycles/s straight after that", func(s size) string { return whole(s.CyclesAfterKill) })
}

func (s *steady) print(w io.Writer) {
	fmt.Fprintf(w, "\nclaims at %s cycles/s\twith neither\twith sweep and snapshots\taround snapshots\n", whole(s.Rate))
	columns := []latency{s.Quiet.Claims, s.Busy.Claims}
	if s.Busy.AroundSnapshots.Count > 0 {
		columns = append(columns, s.Busy.AroundSnapshots)
	}
	row(w, columns, "seconds", func(l latency) string { return whole(l.Seconds) })
	row(w, columns, "p50, ms", func(l latency) string { return fmt.Sprintf("%.1f", l.P50) })
	row(w, columns, "p99, ms", func(l latency) string { return fmt.Sprintf("%.1f", l.P99) })
	row(w, columns, "  to that with neither", func(l latency) string { return ratio(l.P99, s.Quiet.Claims.P99) })
	row(w, columns, "p99.9, ms", func(l latency) string { return fmt.Sprintf("%.1f", l.P999) })
	phases := []phase{s.Quiet, s.Busy}
	row(w, phases, "snapshots, of all nodes", func(p phase) string { return whole(len(p.Snapshots)) })
	row(w, phases, "rate kept", func(p phase) string {
		if p.Behind {
			return fmt.Sprintf("NO; %s never started", whole(p.Missed))
		}
		return "yes"
	})
	fmt.Fprintf(w, "\nA node's most disk in each third of the run: %s MiB. The last is %s the second.\n",
		each(s.DiskPeaks[:], mebibytes), ratio(float64(s.DiskPeaks[2]), float64(s.DiskPeaks[1])))
}

func whole[N int | uint64 | float64](n N) string { return humanize.Commaf(math.Round(float64(n))) }

func mebibytes(bytes uint64) string { return whole(float64(bytes) / mebibyte) }

func ratio(a, b float64) string { return fmt.Sprintf("%.2f×", a/b) }

func each[N any](values []N, format func(N) string) string {
	var texts []string
	for _, value := range values {
		texts = append(texts, format(value))
	}
	return strings.Join(texts, " / ")
}
