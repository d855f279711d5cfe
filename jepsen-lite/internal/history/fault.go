package history

import "time"

// FaultKind is a name that --faults takes.
type FaultKind string

// The kinds of fault.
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
)

// FaultKinds returns every kind.
func FaultKinds() []FaultKind {
	return []FaultKind{Partition, Delay, LostReply, Kill, Pause, Clock, Snapshot, Wipe, DiskStall, Member}
}

// Fault is something that was done to the cluster, and undone.
type Fault struct {
	Kind    FaultKind `json:"kind"`
	Variant string    `json:"variant"`
	Detail  string    `json:"detail"`
	Began   Moment    `json:"began"` // once it was in force
	Ended   Moment    `json:"ended"`

	Alone       bool          `json:"alone,omitzero"`        // no other fault overlapped it
	TakesLeader bool          `json:"takes_leader,omitzero"` // and leaves a majority that can elect another
	Skew        time.Duration `json:"skew,omitzero"`         // of a wrong clock
}
