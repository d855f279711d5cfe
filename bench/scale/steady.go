//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/harness/launch"
)

const (
	// aroundSnapshot is how far to each side of a snapshot its cost is looked for. A snapshot shows
	// in a node's status when it is complete, but its flush comes before that, and the truncation
	// of the log comes after.
	aroundSnapshot = time.Second

	neverSnapshot = 1 << 50 // a value of --snapshot-bytes that no run reaches
)

// steady compares two clusters under the same fixed rate of cycles.
type steady struct {
	Rate       int     `json:"cycles_per_second"`
	TTLSeconds float64 `json:"ttl_seconds"`
	Busy       phase   `json:"with_sweep_and_snapshots"`
	Quiet      phase   `json:"with_neither"`

	// DiskPeaks has the most disk space that the busy cluster's first node used in each third of
	// the run. The use has levelled off if the last peak is no higher than the second.
	DiskPeaks [3]uint64 `json:"disk_peak_bytes_by_third"`
}

// phase holds the figures of one of the two clusters. Its latencies are those of claims, counted
// from when each was due.
type phase struct {
	Seconds float64 `json:"seconds"`
	Behind  bool    `json:"behind"`
	Missed  uint64  `json:"missed"` // cycles that never started, and are in no latency

	Claims          latency `json:"claims"` // if records expire during the run, only from then on
	AroundSnapshots latency `json:"claims_around_snapshots"`

	Snapshots []snapshot   `json:"snapshots"`
	Disk      []diskSample `json:"disk_bytes"`
	P99s      []float64    `json:"claim_p99_ms_by_second"`

	PeakMemory uint64 `json:"peak_memory_bytes"` // of the node that took the most
}

func (e *experiment) measureSteady(ctx context.Context) (_ *steady, err error) {
	s := &steady{Rate: e.rate, TTLSeconds: e.ttl.Seconds()}
	e.logf("%s cycles a second for %s, with neither sweep nor snapshots", whole(e.rate), duration.Format(e.baseline))
	if s.Quiet, err = e.measurePhase(ctx, e.baseline, longTTL, neverSnapshot); err != nil {
		return nil, fmt.Errorf("steady load, with neither: %w", err)
	}
	e.logf("%s cycles a second for %s, with both", whole(e.rate), duration.Format(e.duration))
	if s.Busy, err = e.measurePhase(ctx, e.duration, e.ttl, e.snapshotBytes); err != nil {
		return nil, fmt.Errorf("steady load, with sweep and snapshots: %w", err)
	}
	s.DiskPeaks = peaksByThird(s.Busy.Disk, e.duration)
	return s, nil
}

func (e *experiment) measurePhase(ctx context.Context, length, ttl time.Duration, snapshotBytes uint64) (p phase, err error) {
	var flags []string
	if snapshotBytes != 0 {
		flags = []string{"--snapshot-bytes", strconv.FormatUint(snapshotBytes, 10)}
	}
	err = e.withCluster(ctx, flags, func(cluster *launch.Cluster, store *api.Store) error {
		warmup := load.Config{Callers: callers, Rate: float64(e.rate), Duration: max(min(length/20, 3*time.Second), minDuration)}
		if _, err := load.Run(ctx, warmup, checked.New(store, namespace, ttl).Cycle); err != nil {
			return err
		}
		p, err = e.holdRate(ctx, cluster, checked.New(store, namespace, ttl), length, ttl)
		return err
	})
	return p, err
}

func (e *experiment) holdRate(ctx context.Context, cluster *launch.Cluster, records *checked.Records, length, ttl time.Duration) (phase, error) {
	origin := time.Now()
	var claims seconds
	seen := observations{snapshots: []snapshot{}, newest: map[string]uint64{}}
	stopWatching := load.Every(watchInterval, func() { seen.look(ctx, cluster, time.Since(origin).Seconds()) })
	m, err := load.Run(ctx, load.Config{Callers: callers, Rate: float64(e.rate), Duration: length}, func(ctx context.Context, n uint64) error {
		grant, err := records.Claim(ctx, n)
		if err != nil {
			return err
		}
		due := load.Began(ctx)
		claims.record(due.Sub(origin), time.Since(due))
		return records.Commit(ctx, grant)
	})
	stopWatching()
	var memory uint64
	for _, node := range cluster.Nodes {
		peak, unread := peakMemory(node.PID())
		memory, err = max(memory, peak), errors.Join(err, unread)
	}
	if err = errors.Join(err, seen.err); err != nil {
		return phase{}, err
	}
	return phase{
		Seconds: length.Seconds(), Behind: m.Behind, Missed: m.Missed, PeakMemory: memory,
		Snapshots: seen.snapshots, Disk: seen.disk, P99s: claims.p99s(),
		Claims:          claims.during(func(_, end time.Duration) bool { return ttl > length || end > ttl }),
		AroundSnapshots: claims.during(near(seen.snapshots)),
	}, nil
}

// near returns a function that reports whether a stretch of time is close to any node's snapshot.
func near(snapshots []snapshot) func(start, end time.Duration) bool {
	return func(start, end time.Duration) bool {
		from, to := (start - aroundSnapshot).Seconds(), (end + aroundSnapshot).Seconds()
		return slices.ContainsFunc(snapshots, func(s snapshot) bool { return from < s.At && s.At < to })
	}
}

func peaksByThird(samples []diskSample, length time.Duration) (peaks [3]uint64) {
	for _, sample := range samples {
		third := min(int(3*sample.At/length.Seconds()), 2)
		peaks[third] = max(peaks[third], sample.total())
	}
	return peaks
}
