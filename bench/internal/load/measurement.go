package load

import (
	"math"
	"time"
)

// Measurement is what a run found, after its warm-up.
type Measurement struct {
	Count     uint64        // of the tasks that were completed
	Elapsed   time.Duration // until the last of them ended, and at least the duration
	PerSecond float64

	P50, P90, P99, P999, Max time.Duration

	// Behind says that a fixed rate was not kept: when the time was up, more
	// than one task in fifty had yet to start, or some never did.
	Behind bool

	// Missed counts the tasks that were due, and were not started within
	// [Grace] of the end. Each is in the latencies with the time that it had
	// waited by then, so the true latencies are higher still.
	Missed uint64

	Curve    []Quantile // from the median up, as far as there are tasks to tell
	Timeline []Interval
}

// Quantile is the latency that Percentile percent of the tasks kept within.
type Quantile struct {
	Percentile float64
	Latency    time.Duration
}

// Interval is the rate at which tasks ended, in a stretch of the measured time.
type Interval struct {
	End       time.Duration // since the warm-up
	PerSecond float64
}

func (r *run) measurement() Measurement {
	total := r.tallies[0]
	for _, tally := range r.tallies[1:] {
		total.add(tally)
	}
	m := Measurement{Count: total.count(), Elapsed: max(r.Duration, total.lastEnd)}
	m.PerSecond = float64(m.Count) / m.Elapsed.Seconds()
	if r.Rate > 0 {
		scheduled := r.limit - r.first
		m.Missed = scheduled - m.Count
		m.Behind = m.Missed > 0 || r.overdue.Load() > scheduled/50
		r.chargeMissed(total, m.Missed)
	}
	m.P50, m.P90, m.P99, m.P999 = total.percentile(50), total.percentile(90), total.percentile(99), total.percentile(99.9)
	m.Max, m.Curve = total.longest, curve(total)
	for i, count := range total.ended {
		m.Timeline = append(m.Timeline, Interval{End: time.Duration(i+1) * total.interval, PerSecond: float64(count) / total.interval.Seconds()})
	}
	return m
}

// chargeMissed records the waits of the tasks that never started. There may be
// billions, so it takes them in groups, each at the wait of its last.
func (r *run) chargeMissed(total *tally, missed uint64) {
	const groups = 10_000
	now, size := r.now(), missed/groups+1
	for n := r.limit - missed; n < r.limit; n += size {
		tasks := min(size, r.limit-n)
		total.recordLatency(now-r.due(n+tasks-1), tasks)
	}
}

// curve has its points evenly spaced on an axis of 90%, 99%, 99.9% and so on.
func curve(total *tally) (points []Quantile) {
	const pointsPerNine = 20
	for oneIn := 2.0; oneIn <= float64(total.count()); oneIn *= math.Pow(10, 1.0/pointsPerNine) {
		p := 100 - 100/oneIn
		points = append(points, Quantile{Percentile: p, Latency: total.percentile(p)})
	}
	return points
}
