package bench

import (
	"math"
	"strconv"

	"github.com/onceward/onceward/internal/harness/chart"
)

// Plot draws latency by percentile and throughput over time, with a line for each result of [Run].
// The extension of path chooses the format: .png, .svg or .pdf.
func Plot(path, title string, results ...Result) error {
	latency := chart.Panel{Title: title, X: "percentile", Y: "latency, ms", LogY: true, XTicks: map[float64]string{}}
	throughput := chart.Panel{X: "seconds", Y: "throughput, a second"}
	for _, p := range []float64{50, 90, 99, 99.9, 99.99, 99.999, 99.9999} {
		latency.XTicks[nines(p)] = strconv.FormatFloat(p, 'f', -1, 64)
	}
	for _, r := range results {
		curve, timeline := chart.Line{Name: string(r.Workload)}, chart.Line{Name: string(r.Workload)}
		for _, q := range r.curve {
			curve.Add(nines(q.Percentile), q.Latency.Seconds()*1000)
		}
		for _, i := range r.timeline {
			timeline.Add(i.End.Seconds(), i.PerSecond)
		}
		latency.Lines, throughput.Lines = append(latency.Lines, curve), append(throughput.Lines, timeline)
	}
	return chart.Stack(latency, throughput).Save(path)
}

// nines returns the position of a percentile on the axis: 1 for the 90th, 2 for the 99th, and so
// on.
func nines(percentile float64) float64 { return -math.Log10(1 - percentile/100) }
