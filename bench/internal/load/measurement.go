package load

import (
	"math"
	"time"
)

// Measurement is what a run found, after its warm-up.
type Measurement struct {
	Count     uint64        // the number of tasks that were completed
	Elapsed   time.Duration // until the last task ended, and at least Config.Duration
	PerSecond float64

	P50, P90, P99, P999, Max time.Duration

	// Behind is true if a fixed rate was not kept. That means that more than one task in fifty had
	// yet to start when the time was up, or that some task never started.
	Behind bool

	// Missed counts the tasks that were due, but had not started within [Grace] of the end. Each
	// counts in the latencies with the time that it had waited by then, so the true latencies are
	// higher still.
	Missed uint64

	Curve    []Quantile // from the median up to the highest percentile that the count supports
	Timeline []Interval
}

// Quantile says that Percentile percent of the tasks took no longer than Latency.
type Quantile struct {
	Percentile float64
	Latency    time.Duration
}

// Interval is one stretch of the measured time, and the rate at which tasks ended in it.
type Interval struct {
	End       time.Duration // counted from the end of the warm-up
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

// chargeMissed records how long the tasks that never started have waited. There may be billions of
// them, so it takes them in groups, and gives each group the wait of its last task.
func (r *run) chargeMissed(total *tally, missed uint64) {
	const groups = 10_000
	now, size := r.now(), missed/groups+1
	for n := r.limit - missed; n < r.limit; n += size {
		tasks := min(size, r.limit-n)
		total.recordLatency(now-r.due(n+tasks-1), tasks)
	}
}

// curve returns points that are evenly spaced on an axis labelled 90%, 99%, 99.9% and so on.
func curve(total *tally) (points []Quantile) {
	const pointsPerNine = 20
	for oneIn := 2.0; oneIn <= float64(total.count()); oneIn *= math.Pow(10, 1.0/pointsPerNine) {
		p := 100 - 100/oneIn
		points = append(points, Quantile{Percentile: p, Latency: total.percentile(p)})
	}
	return points
}
