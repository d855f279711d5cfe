package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	maxLatency = 3 * MaxDuration // a longer latency is recorded as this

	maxIntervals = 120
	minInterval  = 100 * time.Millisecond
)

// tally holds the measurements of a group of callers. There is one tally for each processor,
// because a histogram is too large for each caller to have its own.
//
// Only record takes the lock. The other methods are used after the callers have finished.
type tally struct {
	mu        sync.Mutex
	latencies *hdrhistogram.Histogram // in nanoseconds, to three significant digits
	longest   time.Duration
	lastEnd   time.Duration
	interval  time.Duration
	ended     []uint64 // how many tasks ended in each interval
}

func newTally(duration time.Duration) *tally {
	intervals := min(max(duration/minInterval, 1), maxIntervals)
	return &tally{
		latencies: hdrhistogram.New(1, int64(maxLatency), 3),
		interval:  duration / intervals,
		ended:     make([]uint64, intervals),
	}
}

// record counts a task. The argument end is the time from the end of the warm-up to the task's end.
func (t *tally) record(end, latency time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordLatency(latency, 1)
	t.lastEnd = max(t.lastEnd, end)
	if i := int((end - 1) / t.interval); i < len(t.ended) {
		t.ended[i]++
	}
}

func (t *tally) recordLatency(latency time.Duration, tasks uint64) {
	latency = min(max(latency, 0), maxLatency)
	_ = t.latencies.RecordValues(int64(latency), int64(tasks)) // cannot fail, since latency is in range
	t.longest = max(t.longest, latency)
}

func (t *tally) count() uint64 { return uint64(t.latencies.TotalCount()) }

func (t *tally) add(other *tally) {
	t.latencies.Merge(other.latencies)
	t.longest, t.lastEnd = max(t.longest, other.longest), max(t.lastEnd, other.lastEnd)
	for i, count := range other.ended {
		t.ended[i] += count
	}
}

func (t *tally) percentile(p float64) time.Duration {
	// The histogram returns the top of a bucket, which may be more than any task took
	// (hdrhistogram-go v1.4.0, hdr.go:504).
	return min(time.Duration(t.latencies.ValueAtPercentile(p)), t.longest)
}
