// Package history is the record of one run: all that was sent, answered, done
// to the cluster and seen of it. Every check is a function of a [History] and
// of nothing else, so a saved one can be judged again.
package history

import (
	"time"

	"github.com/onceward/onceward/api"
)

// Moment is the time since the run began, by the harness's monotonic clock.
type Moment = time.Duration

// History is one run.
type History struct {
	Setup Setup     `json:"setup"`
	Began time.Time `json:"began"`

	// Healed is when the last fault had been undone. What follows it is the
	// reading back.
	Healed Moment `json:"healed"`

	Clients []Client `json:"clients"`
	Calls   []Call   `json:"calls"` // as the workload saw them
	Sends   []Send   `json:"sends"` // as the network did
	Effects []Effect `json:"effects"`

	Faults   []Fault `json:"faults"`
	Terms    []Term  `json:"terms"`
	Hashes   []Hash  `json:"hashes"`
	Installs int     `json:"installs"` // snapshots that nodes installed
	Crashes  int     `json:"crashes"`  // of nodes that were told to crash in an install

	Exits  []string `json:"exits"`  // of nodes that nobody stopped
	Stalls []string `json:"stalls"` // waits for progress that ran out
}

// Setup is what a run was asked to do.
type Setup struct {
	Seed     uint64        `json:"seed"`
	Nodes    int           `json:"nodes"`
	LogStore string        `json:"log_store"` // bolt, pebble, or both
	Duration time.Duration `json:"duration"`
	Faults   []FaultKind   `json:"faults"`
	Variant  string        `json:"variant,omitzero"` // if set, no other variant of those is done
}

// Client is one instance of the shipped client. Calls and sends give its index.
type Client struct {
	Node string `json:"node,omitzero"` // the only one that it knows; empty if it knows all
}

// Call is an operation, and what came of it.
type Call struct {
	Client int    `json:"client"`
	Op     Op     `json:"op"`
	Began  Moment `json:"began"`
	Ended  Moment `json:"ended"`

	Answer  *Answer     `json:"answer,omitzero"` // nil after an error
	Code    api.Code    `json:"code,omitzero"`
	Applied api.Applied `json:"applied,omitzero"`
}

// MayHaveApplied reports whether the operation was answered or may have taken
// effect unanswered.
func (c *Call) MayHaveApplied() bool {
	return c.Answer != nil || c.Op.Writes() && c.Applied != api.AppliedNo
}

// Send is an operation in one HTTP request. A call has a send for each resend,
// and the client's own withdrawals are sends without a call.
type Send struct {
	Call
	Request int  `json:"request"`       // shared by the sends of a batch, which lie in its order
	Lost    bool `json:"lost,omitzero"` // the harness kept the reply from the client
}

// AcknowledgesWrite reports whether a client learnt that its write was logged.
func (s *Send) AcknowledgesWrite() bool { return s.Op.Writes() && s.Answer != nil && !s.Lost }

// Effect is a side effect that the simulated downstream carried out.
type Effect struct {
	Name      string `json:"name"`  // and the result to commit
	Grant     Answer `json:"grant"` // under which it ran
	FreesStep bool   `json:"frees_step,omitzero"`
	Reversed  bool   `json:"reversed,omitzero"` // by an operator, who then tried to reopen its key
}

// Term is a node that said that it led.
type Term struct {
	Number uint64 `json:"number"`
	Leader string `json:"leader"`
	Seen   Moment `json:"seen"`
}

// Hash is a node's hash of its state.
type Hash struct {
	api.StateHash
	Final bool `json:"final,omitzero"` // taken after the reading back
}

// StoreTime returns what a right clock read at m.
func (h *History) StoreTime(m Moment) Time { return TimeOf(h.Began.Add(m)) }
