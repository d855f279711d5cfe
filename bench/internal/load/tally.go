package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	maxLatency = 3 * MaxDuration // a longer one is recorded as this

	maxIntervals = 120
	minInterval  = 100 * time.Millisecond
)

// tally is what some of the callers have measured. There is one for each
// processor, since a histogram is too large for each caller to have its own.
type tally struct {
	mu        sync.Mutex
	latencies *hdrhistogram.Histogram // in nanoseconds, to three digits
	longest   time.Duration
	lastEnd   time.Duration
	interval  time.Duration
	ended     []uint64 // how many tasks, in each interval
}

func newTally(duration time.Duration) *tally {
	intervals := min(max(duration/minInterval, 1), maxIntervals)
	return &tally{
		latencies: hdrhistogram.New(1, int64(maxLatency), 3),
		interval:  duration / intervals,
		ended:     make([]uint64, intervals),
	}
}

// record counts a task that ended that long after the warm-up.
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
	_ = t.latencies.RecordValues(int64(latency), int64(tasks)) // it is in range
	t.longest = max(t.longest, latency)
}

func (t *tally) count() uint64 { return uint64(t.latencies.TotalCount()) }

// add and percentile are for when the callers have finished.
func (t *tally) add(other *tally) {
	t.latencies.Merge(other.latencies)
	t.longest, t.lastEnd = max(t.longest, other.longest), max(t.lastEnd, other.lastEnd)
	for i, count := range other.ended {
		t.ended[i] += count
	}
}

func (t *tally) percentile(p float64) time.Duration {
	// The histogram gives the top of a bucket, which no task need have reached.
	return min(time.Duration(t.latencies.ValueAtPercentile(p)), t.longest)
}
