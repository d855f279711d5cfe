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
	// A snapshot shows in a node's status once it is complete. Its flush comes
	// before that, and the truncation of the log after.
	aroundSnapshot = time.Second

	neverSnapshot = 1 << 50 // bytes of log
)

// steady compares two clusters under the same fixed rate of cycles.
type steady struct {
	Rate       int     `json:"cycles_per_second"`
	TTLSeconds float64 `json:"ttl_seconds"`
	Busy       phase   `json:"with_sweep_and_snapshots"`
	Quiet      phase   `json:"with_neither"`

	// The most disk that the busy cluster's first node used in each third of the
	// run. It has levelled off if the last is no more than the second.
	DiskPeaks [3]uint64 `json:"disk_peak_bytes_by_third"`
}

// phase is the run on one of them. Latencies are of claims, from when they were due.
type phase struct {
	Seconds float64 `json:"seconds"`
	Behind  bool    `json:"behind"`
	Missed  uint64  `json:"missed"` // cycles that never started, and are in no latency

	Claims          latency `json:"claims"` // in the busy run, once records have begun to expire
	AroundSnapshots latency `json:"claims_around_snapshots"`

	Snapshots []snapshot   `json:"snapshots"`
	Disk      []diskSample `json:"disk_bytes"`
	P99s      []float64    `json:"claim_p99_ms_by_second"`
}

func (l *lab) measureSteady(ctx context.Context) (_ *steady, err error) {
	s := &steady{Rate: l.rate, TTLSeconds: l.ttl.Seconds()}
	l.say("%s cycles a second for %s, with neither sweep nor snapshots", whole(l.rate), duration.Format(l.baseline))
	if s.Quiet, err = l.measurePhase(ctx, l.baseline, longTTL, neverSnapshot); err != nil {
		return nil, fmt.Errorf("steady load, with neither: %w", err)
	}
	l.say("%s cycles a second for %s, with both", whole(l.rate), duration.Format(l.duration))
	if s.Busy, err = l.measurePhase(ctx, l.duration, l.ttl, l.snapshotBytes); err != nil {
		return nil, fmt.Errorf("steady load, with sweep and snapshots: %w", err)
	}
	s.DiskPeaks = peaksByThird(s.Busy.Disk, l.duration)
	return s, nil
}

func (l *lab) measurePhase(ctx context.Context, length, ttl time.Duration, snapshotBytes uint64) (p phase, err error) {
	var flags []string
	if snapshotBytes != 0 {
		flags = []string{"--snapshot-bytes", strconv.FormatUint(snapshotBytes, 10)}
	}
	err = l.withCluster(ctx, flags, func(cluster *launch.Cluster, store *api.Store) error {
		warmup := load.Config{Callers: callers, Rate: float64(l.rate), Duration: max(min(length/20, 3*time.Second), minDuration)}
		if _, err := load.Run(ctx, warmup, checked.New(store, "steady", ttl).Cycle); err != nil {
			return err
		}
		p, err = l.holdRate(ctx, cluster, checked.New(store, "steady", ttl), length, ttl)
		return err
	})
	return p, err
}

func (l *lab) holdRate(ctx context.Context, cluster *launch.Cluster, records *checked.Records, length, ttl time.Duration) (phase, error) {
	origin := time.Now()
	var claims seconds
	seen := sightings{snapshots: []snapshot{}, newest: map[string]uint64{}}
	stopWatching := load.Every(watchEvery, func() { seen.look(ctx, cluster, time.Since(origin).Seconds()) })
	m, err := load.Run(ctx, load.Config{Callers: callers, Rate: float64(l.rate), Duration: length}, func(ctx context.Context, n uint64) error {
		grant, err := records.Claim(ctx, n)
		if err != nil {
			return err
		}
		due := load.Began(ctx)
		claims.record(due.Sub(origin), time.Since(due))
		return records.Commit(ctx, grant)
	})
	stopWatching()
	if err = errors.Join(err, seen.err); err != nil {
		return phase{}, err
	}
	return phase{
		Seconds: length.Seconds(), Behind: m.Behind, Missed: m.Missed,
		Snapshots: seen.snapshots, Disk: seen.disk, P99s: claims.p99s(),
		Claims:          claims.during(func(_, end time.Duration) bool { return ttl > length || end > ttl }),
		AroundSnapshots: claims.during(near(seen.snapshots)),
	}, nil
}

// near selects the stretches of time that come close to a snapshot on any node.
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
