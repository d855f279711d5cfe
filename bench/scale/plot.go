//go:build linux

package main

import (
	"fmt"

	"github.com/onceward/onceward/internal/harness/chart"
)

func (r report) plot(path string) error {
	var panels []chart.Panel
	if r.Growth != nil {
		panels = append(panels, growthPanel(r.Growth))
	}
	if r.Steady != nil {
		panels = append(panels, r.Steady.diskPanel(), r.Steady.latencyPanel())
	}
	return chart.Stack(panels...).Save(path)
}

func growthPanel(sizes []size) chart.Panel {
	replays, marks, cycles := chart.Line{Name: "replays"}, chart.Line{Name: "marks, filling"}, chart.Line{Name: "cycles"}
	for _, s := range sizes {
		replays.Add(float64(s.Keys), s.ReplaysPerSecond)
		marks.Add(float64(s.Keys), s.MarksPerSecond)
		cycles.Add(float64(s.Keys), median(s.FreshRuns))
	}
	return chart.Panel{Title: "As the store fills", X: "keys", Y: "a second", Lines: []chart.Line{replays, marks, cycles}}
}

func (s *steady) diskPanel() chart.Panel {
	total, state, snapshot, log := chart.Line{Name: "total"}, chart.Line{Name: "state"}, chart.Line{Name: "snapshot"}, chart.Line{Name: "log"}
	for _, sample := range s.Busy.Disk {
		total.Add(sample.At, float64(sample.total())/mebibyte)
		state.Add(sample.At, float64(sample.State)/mebibyte)
		snapshot.Add(sample.At, float64(sample.Snapshot)/mebibyte)
		log.Add(sample.At, float64(sample.Log)/mebibyte)
	}
	return chart.Panel{
		Title: fmt.Sprintf("A node's disk, at %s cycles a second with a TTL of %g s", whole(s.Rate), s.TTLSeconds),
		X:     "seconds", Y: "MiB", Lines: []chart.Line{total, state, snapshot, log},
	}
}

func (s *steady) latencyPanel() chart.Panel {
	busy, quiet, snapshots := chart.Line{Name: "sweep and snapshots"}, chart.Line{Name: "neither"}, chart.Line{Name: "a snapshot", Dots: true}
	for second, p99 := range s.Busy.P99s {
		busy.Add(float64(second)+0.5, p99)
	}
	for second, p99 := range s.Quiet.P99s {
		quiet.Add(float64(second)+0.5, p99)
	}
	for _, snapshot := range s.Busy.Snapshots {
		second := min(int(snapshot.At), len(s.Busy.P99s)-1)
		snapshots.Add(float64(second)+0.5, s.Busy.P99s[second])
	}
	return chart.Panel{Title: "Claim p99 of each second", X: "seconds", Y: "ms", LogY: true, Lines: []chart.Line{busy, quiet, snapshots}}
}
