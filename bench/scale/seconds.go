//go:build linux

package main

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// seconds keeps a histogram of latencies for each second of a run, because it is known only
// afterwards which seconds were near a snapshot.
type seconds struct {
	mu   sync.Mutex
	each []*hdrhistogram.Histogram
}

// latency summarises the latencies of some of those seconds.
type latency struct {
	Seconds int     `json:"seconds"`
	Count   int64   `json:"count"`
	P50     float64 `json:"p50_ms"`
	P99     float64 `json:"p99_ms"`
	P999    float64 `json:"p999_ms"`
}

// newHistogram returns a histogram of microseconds. It keeps only two significant digits to save
// memory, because a long run has thousands of histograms.
func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, (2 * maxDuration).Microseconds(), 2)
}

func millisAt(h *hdrhistogram.Histogram, percentile float64) float64 {
	return float64(h.ValueAtPercentile(percentile)) / 1000
}

func (s *seconds) record(at, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	second := int(at / time.Second)
	for len(s.each) <= second {
		s.each = append(s.each, newHistogram())
	}
	_ = s.each[second].RecordValue(took.Microseconds()) // cannot fail, since the range exceeds the longest run
}

// during summarises the seconds that selected returns true for.
func (s *seconds) during(selected func(start, end time.Duration) bool) (l latency) {
	sum := newHistogram()
	for i, h := range s.each {
		if start := time.Duration(i) * time.Second; selected(start, start+time.Second) {
			sum.Merge(h)
			l.Seconds++
		}
	}
	l.Count, l.P50, l.P99, l.P999 = sum.TotalCount(), millisAt(sum, 50), millisAt(sum, 99), millisAt(sum, 99.9)
	return l
}

func (s *seconds) p99s() (millis []float64) {
	for _, h := range s.each {
		millis = append(millis, millisAt(h, 99))
	}
	return millis
}
