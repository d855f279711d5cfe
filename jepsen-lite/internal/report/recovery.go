package report

import (
	"slices"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// Fault is a fault, and how the clients that know every node came through it.
type Fault struct {
	Kind        history.FaultKind `json:"kind"`
	Variant     string            `json:"variant"`
	Detail      string            `json:"detail"`
	Began       float64           `json:"began"`
	Ended       float64           `json:"ended"`
	Alone       bool              `json:"alone"`
	TakesLeader bool              `json:"takes_leader"`

	// Resumed is how long after it began a write was acknowledged that had been
	// sent since, and Recovered the same from when it ended. Null is never.
	Resumed   *float64 `json:"resumed"`
	Recovered *float64 `json:"recovered"`
}

func recoveries(h *history.History) []Fault {
	nextWrite := func(since history.Moment) (wait *float64) {
		for i := range h.Sends {
			send := &h.Sends[i]
			if send.Began > since && send.AcknowledgesWrite() && h.Clients[send.Client].Node == "" {
				if took := (send.Ended - since).Seconds(); wait == nil || took < *wait {
					wait = &took
				}
			}
		}
		return wait
	}
	faults := []Fault{}
	for _, f := range h.Faults {
		faults = append(faults, Fault{
			Kind: f.Kind, Variant: f.Variant, Detail: f.Detail, Began: f.Began.Seconds(), Ended: f.Ended.Seconds(),
			Alone: f.Alone, TakesLeader: f.TakesLeader, Resumed: nextWrite(f.Began), Recovered: nextWrite(f.Ended),
		})
	}
	return faults
}

// Lasted returns the fault's length.
func (f Fault) Lasted() float64 { return f.Ended - f.Began }

// LostLeader reports whether the fault measures the loss of a leader.
func (f Fault) LostLeader() bool { return f.TakesLeader && f.Alone && f.Resumed != nil }

// LeaderLosses returns the times that make up [Report.LeaderLoss].
func (r *Report) LeaderLosses() (waits []float64) {
	for _, f := range r.Faults {
		if f.LostLeader() {
			waits = append(waits, *f.Resumed)
		}
	}
	return waits
}

// Spread sums up some times.
type Spread struct {
	Count   int     `json:"count"`
	Median  float64 `json:"median"`
	Longest float64 `json:"longest"`
}

// SpreadOf sorts times, and sums them up.
func SpreadOf(times []float64) Spread {
	slices.Sort(times)
	return Spread{len(times), quantile(times, 0.5), quantile(times, 1)}
}

// quantile returns one of the sorted values, the higher if in doubt, or zero.
func quantile(sorted []float64, q float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}
