package report

import (
	"slices"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// Fault describes an injected fault, and how soon writes worked again. Only the clients that know
// every node count, because a user's client would know them all.
type Fault struct {
	Kind        history.FaultKind `json:"kind"`
	Variant     string            `json:"variant"`
	Detail      string            `json:"detail"`
	Began       float64           `json:"began"`
	Ended       float64           `json:"ended"`
	Alone       bool              `json:"alone"`
	TakesLeader bool              `json:"takes_leader"`

	// Resumed is the time from the start of the fault until the first acknowledgement of a write
	// that was sent after that start. Recovered is the same, counted from the end of the fault.
	// Each is nil if there was no such write.
	Resumed   *float64 `json:"resumed"`
	Recovered *float64 `json:"recovered"`

	from, to float64 // where it is in the plots, which leave out idle time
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
			from: history.Active(h.Faults, f.Began).Seconds(), to: history.Active(h.Faults, f.Ended).Seconds(),
		})
	}
	return faults
}

// Lasted returns the fault's length.
func (f Fault) Lasted() float64 { return f.Ended - f.Began }

// LostLeader reports whether Resumed is a fair measure of failover: the fault took the leader away,
// no other fault overlapped it, and writes did resume.
func (f Fault) LostLeader() bool { return f.TakesLeader && f.Alone && f.Resumed != nil }

// LeaderLosses returns the times that [Report.LeaderLoss] summarises.
func (r *Report) LeaderLosses() (waits []float64) {
	for _, f := range r.Faults {
		if f.LostLeader() {
			waits = append(waits, *f.Resumed)
		}
	}
	return waits
}

// Spread summarises a set of times, in seconds.
type Spread struct {
	Count   int     `json:"count"`
	Median  float64 `json:"median"`
	Longest float64 `json:"longest"`
}

// SpreadOf summarises times, which it sorts in place.
func SpreadOf(times []float64) Spread {
	slices.Sort(times)
	return Spread{len(times), quantile(times, 0.5), quantile(times, 1)}
}

// quantile returns the q-quantile of the sorted values, or zero if there are none. It does not
// interpolate: between two values it takes the higher.
func quantile(sorted []float64, q float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}
