package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
)

// benchRow has fixed widths, so that each row can be printed as its run ends.
const benchRow = "%-11s  %7s  %10s %-9s  %8s  %8s  %8s  %8s  %8s\n"

type benchOutput struct {
	w     io.Writer
	json  bool
	where benchStore
}

type benchJSON struct {
	Workload bench.Workload `json:"workload"`
	benchStore
	Namespace string  `json:"namespace"`
	Callers   int     `json:"callers"`
	Batch     int     `json:"batch"`
	Rate      float64 `json:"rate"`
	Unit      string  `json:"unit"`
	Count     uint64  `json:"count"`
	Seconds   float64 `json:"seconds"`
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_ms"`
	P90       float64 `json:"p90_ms"`
	P99       float64 `json:"p99_ms"`
	P999      float64 `json:"p999_ms"`
	Max       float64 `json:"max_ms"`
	Behind    bool    `json:"behind"`
	Missed    uint64  `json:"missed"`
}

func (o benchOutput) printHeader() {
	if o.json {
		return
	}
	fmt.Fprintf(o.w, "Measuring %s", display.Printable(o.where.title()))
	if o.where.Dir != "" {
		fmt.Fprintf(o.w, " in %s", display.Printable(o.where.Dir))
	}
	if o.where.scratch {
		fmt.Fprintf(o.w, ", which is deleted afterwards")
	}
	fmt.Fprintf(o.w, ".\n\n"+benchRow, "workload", "callers", "rate", "", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms")
}

func (o benchOutput) print(r bench.Result) error {
	if o.json {
		return display.JSON(o.w, benchJSON{
			Workload: r.Workload, benchStore: o.where, Namespace: r.Namespace, Callers: r.Callers, Batch: r.Batch, Rate: r.Rate,
			Unit: r.Unit, Count: r.Count, Seconds: r.Elapsed.Seconds(), PerSecond: r.PerSecond,
			P50: millis(r.P50), P90: millis(r.P90), P99: millis(r.P99), P999: millis(r.P999), Max: millis(r.Max),
			Behind: r.Behind, Missed: r.Missed,
		})
	}
	_, err := fmt.Fprintf(o.w, benchRow, r.Workload, strconv.Itoa(r.Callers), humanize.Commaf(math.Round(r.PerSecond)), r.Unit+"/s",
		formatMillis(r.P50), formatMillis(r.P90), formatMillis(r.P99), formatMillis(r.P999), formatMillis(r.Max))
	if r.Behind {
		fmt.Fprintf(o.w, "  The rate of %s a second was not kept: the store is slower, or needs more --callers.\n", humanize.Commaf(r.Rate))
	}
	if r.Missed > 0 {
		fmt.Fprintf(o.w, "  %s %s never started. They count with the time that they had waited, so the true latencies are higher.\n",
			humanize.Comma(int64(r.Missed)), r.Unit)
	}
	return err
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// formatMillis prints three significant digits, which is the histogram's precision.
func formatMillis(d time.Duration) string {
	decimals := 0
	for limit := 100 * time.Millisecond; d < limit && decimals < 4; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(millis(d), 'f', decimals, 64)
}

// runWithBar runs a workload, and shows a progress bar for each of its stages on standard error.
func runWithBar(ctx context.Context, store *api.Store, opts bench.Options) (bench.Result, error) {
	const steps = 1000
	bar, shown := display.NewBar(io.Discard, "", steps), ""
	defer func() { _ = bar.Finish() }()
	opts.Progress = func(stage string, fraction float64) {
		if stage != shown {
			_ = bar.Finish()
			bar, shown = display.NewBar(os.Stderr, fmt.Sprintf("%-11s  %-10s", opts.Workload, stage), steps), stage
		}
		_ = bar.Set(int(fraction * steps))
	}
	return bench.Run(ctx, store, opts)
}
