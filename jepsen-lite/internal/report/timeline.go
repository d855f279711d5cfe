package report

import (
	"slices"
	"time"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// A timeline's intervals are shortestInterval long. A long run gets longer ones, so that there are
// no more than mostIntervals.
const (
	shortestInterval = 250 * time.Millisecond
	mostIntervals    = 400
)

// Latency summarises calls that were answered. A call's time includes its resends.
type Latency struct {
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50"`
	P99       float64 `json:"p99"`
}

// Interval summarises the calls that ended in one stretch of the run. Middle is the time at the
// centre of that stretch, not counting idle time.
type Interval struct {
	Middle  float64 `json:"middle"`
	Claims  Latency `json:"claims"`
	Lookups Latency `json:"lookups"`
}

type latencies struct{ claims, lookups []float64 }

func latencyOf(millis []float64, over time.Duration) Latency {
	slices.Sort(millis)
	return Latency{float64(len(millis)) / max(over.Seconds(), 1e-9), quantile(millis, 0.5), quantile(millis, 0.99)}
}

// timeline summarises the claims and lookups, over the whole run and in each interval. It counts
// only the clients that know every node, as a user's client would. It leaves out calls that ask to
// wait, since they are slow on purpose.
func timeline(h *history.History) (claims, lookups Latency, intervals []Interval) {
	active := history.Active(h.Faults, h.Healed)
	length := max(shortestInterval, active/mostIntervals)
	parts := make([]latencies, max(0, active/length))
	var all latencies
	for i := range h.Calls {
		call := &h.Calls[i]
		place := int(max(0, history.Active(h.Faults, call.Ended)) / length)
		if call.Answer == nil || call.Op.Wait > 0 || h.Clients[call.Client].Node != "" || place >= len(parts) {
			continue
		}
		millis := (call.Ended - call.Began).Seconds() * 1000
		for _, to := range []*latencies{&all, &parts[place]} {
			switch call.Op.Kind {
			case history.Claim:
				to.claims = append(to.claims, millis)
			case history.Lookup:
				to.lookups = append(to.lookups, millis)
			}
		}
	}
	intervals = make([]Interval, len(parts))
	for i, part := range parts {
		intervals[i] = Interval{(float64(i) + 0.5) * length.Seconds(), latencyOf(part.claims, length), latencyOf(part.lookups, length)}
	}
	whole := length * time.Duration(len(parts))
	return latencyOf(all.claims, whole), latencyOf(all.lookups, whole), intervals
}
