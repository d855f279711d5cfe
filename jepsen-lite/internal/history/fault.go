package history

import "time"

// FaultKind is a kind of fault, by the name that --faults takes.
type FaultKind string

// These are the kinds of fault. Package nemesis has the variants of each.
const (
	Partition FaultKind = "partition"
	Delay     FaultKind = "delay"
	LostReply FaultKind = "lost-reply"
	Kill      FaultKind = "kill"
	Pause     FaultKind = "pause"
	Clock     FaultKind = "clock"
	Snapshot  FaultKind = "snapshot"
	Wipe      FaultKind = "wipe"
	DiskStall FaultKind = "disk-stall"
	Member    FaultKind = "member"
	HeavyLoad FaultKind = "load"

	// Only the simulation has these.
	PowerLoss FaultKind = "power-loss"
	FullDisk  FaultKind = "full-disk"
	Idle      FaultKind = "idle" // nobody calls the cluster, for up to weeks
)

// FaultKinds returns every kind that a simulated run has, or every kind that a real one has.
func FaultKinds(simulated bool) []FaultKind {
	kinds := []FaultKind{Partition, Delay, LostReply, Kill, Pause, Clock, Snapshot, Wipe, DiskStall, Member, HeavyLoad}
	if simulated {
		kinds = append(kinds, PowerLoss, FullDisk, Idle)
	}
	return kinds
}

// Fault records one fault that was injected into the cluster and then undone.
type Fault struct {
	Kind    FaultKind `json:"kind"`
	Variant string    `json:"variant"`
	Detail  string    `json:"detail"`
	Began   Moment    `json:"began"` // when it had taken effect
	Ended   Moment    `json:"ended"`

	Alone       bool          `json:"alone,omitzero"`        // no other fault overlapped it
	TakesLeader bool          `json:"takes_leader,omitzero"` // it removed the leader, and left a majority to elect another
	Skew        time.Duration `json:"skew,omitzero"`         // for a clock fault, how far the clock was moved
}

// Active returns how much of the run up to m was not spent in [Idle] faults.
func Active(faults []Fault, m Moment) time.Duration {
	active := m
	for _, f := range faults {
		if f.Kind == Idle {
			active -= max(0, min(m, f.Ended)-f.Began)
		}
	}
	return active
}
