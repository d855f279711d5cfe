package console

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

// window is how far back the charts go.
const window = 2 * time.Minute

// reading holds one node's counters, which count from when it started.
type reading struct {
	at                     time.Time
	operations, duplicates float64
	within                 map[float64]float64 // how many calls took at most so many seconds
}

// readingOf returns nil if the metrics are not those of a store.
func readingOf(all families, at time.Time) *reading {
	operations := all["onceward_operations_total"]
	if operations == nil {
		return nil
	}
	r := &reading{at: at, within: map[float64]float64{}}
	for _, m := range operations.GetMetric() {
		label := map[string]string{}
		for _, pair := range m.GetLabel() {
			label[pair.GetName()] = pair.GetValue()
		}
		r.operations += m.GetCounter().GetValue()
		if (label["op"] == "claim" || label["op"] == "mark") &&
			slices.Contains([]api.Outcome{api.Replay, api.InProgress, api.InDoubt, api.StepHeld}, api.Outcome(label["outcome"])) {
			r.duplicates += m.GetCounter().GetValue()
		}
	}
	for _, m := range all["onceward_call_duration_seconds"].GetMetric() {
		r.within[math.Inf(1)] += float64(m.GetHistogram().GetSampleCount())
		for _, b := range m.GetHistogram().GetBucket() {
			if !math.IsInf(b.GetUpperBound(), 1) { // Only the text format lists the last bucket.
				r.within[b.GetUpperBound()] += float64(b.GetCumulativeCount())
			}
		}
	}
	return r
}

// sample is one point of the charts. A figure that could not be measured is NaN, which leaves a gap.
type sample struct {
	at                     time.Time
	operations, duplicates float64 // a second
	median, p99            float64 // in milliseconds
}

// traffic is what the nodes have been asked lately.
type traffic struct {
	readings   []*reading // the latest of each node, or nil if it gave none
	samples    []sample
	Counted    int   // how many nodes gave a reading
	Duplicates int64 // since those nodes started
}

// with returns the traffic after a poll.
func (t traffic) with(readings []*reading, now time.Time) traffic {
	next := traffic{readings: readings}
	s, within := sample{at: now}, map[float64]float64{}
	for i, r := range readings {
		if r == nil {
			continue
		}
		next.Counted++
		next.Duplicates += int64(r.duplicates)
		if len(t.readings) == 0 || t.readings[i] == nil || r.operations < t.readings[i].operations { // It may have restarted.
			continue
		}
		last := t.readings[i]
		seconds := r.at.Sub(last.at).Seconds()
		s.operations += (r.operations - last.operations) / seconds
		s.duplicates += (r.duplicates - last.duplicates) / seconds
		for bound, n := range r.within {
			within[bound] += n - last.within[bound]
		}
	}
	if len(within) == 0 {
		s.operations, s.duplicates = math.NaN(), math.NaN()
	}
	s.median, s.p99 = 1000*quantile(within, 0.5), 1000*quantile(within, 0.99)
	next.samples = slices.DeleteFunc(append(slices.Clone(t.samples), s), func(s sample) bool { return now.Sub(s.at) > window })
	return next
}

// quantile interpolates within a bucket, as Prometheus does.
func quantile(within map[float64]float64, q float64) float64 {
	rank := q * within[math.Inf(1)]
	if rank <= 0 {
		return math.NaN()
	}
	var lower, below float64
	for _, bound := range slices.Sorted(maps.Keys(within)) {
		if within[bound] >= rank && !math.IsInf(bound, 1) {
			return lower + (bound-lower)*(rank-below)/(within[bound]-below)
		} else if !math.IsInf(bound, 1) {
			lower, below = bound, within[bound]
		}
	}
	return lower
}
