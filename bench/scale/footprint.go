//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/onceward/onceward/internal/base/duration"
)

// footprint is the most disk and memory that a node takes under a fixed rate of cycles.
type footprint struct {
	LiveKeys   float64   `json:"live_keys"` // the rate times the TTL
	DiskPeaks  [3]uint64 `json:"disk_peak_bytes_by_third"`
	Parts      diskUse   `json:"disk_peak_bytes_by_part"` // each at its own peak, so they add up to more than the whole
	PeakMemory uint64    `json:"peak_memory_bytes"`
}

func (e *experiment) measureFootprint(ctx context.Context) (*footprint, error) {
	e.logf("%s cycles a second for %s, with a TTL of %s", whole(e.rate), duration.Format(e.duration), duration.Format(e.ttl))
	p, err := e.measurePhase(ctx, e.duration, e.ttl, e.snapshotBytes)
	if err != nil {
		return nil, fmt.Errorf("footprint: %w", err)
	}
	if p.Behind { // The figures would be those of fewer keys than they claim.
		return nil, fmt.Errorf("footprint: the store did not keep up with %s cycles a second; lower --rate", whole(e.rate))
	}
	f := footprintOf(p, e.duration)
	f.LiveKeys = float64(e.rate) * e.ttl.Seconds()
	return &f, nil
}

func footprintOf(p phase, length time.Duration) footprint {
	f := footprint{DiskPeaks: peaksByThird(p.Disk, length), PeakMemory: p.PeakMemory}
	for _, at := range p.Disk {
		f.Parts = diskUse{max(f.Parts.State, at.State), max(f.Parts.Snapshot, at.Snapshot), max(f.Parts.Log, at.Log)}
	}
	return f
}

func (f *footprint) print(w io.Writer) {
	fmt.Fprintf(w, "\nlive keys\t%s\n", whole(f.LiveKeys))
	fmt.Fprintf(w, "most disk in each third of the run, MiB\t%s\n", each(f.DiskPeaks[:], mebibytes))
	fmt.Fprintf(w, "most state / snapshot / log, MiB\t%s\n", each([]uint64{f.Parts.State, f.Parts.Snapshot, f.Parts.Log}, mebibytes))
	fmt.Fprintf(w, "most memory, MiB\t%s\n", mebibytes(f.PeakMemory))
}
