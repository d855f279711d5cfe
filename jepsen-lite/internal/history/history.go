// Package history defines the record of one run: every request and answer, every fault, and what
// was observed of the nodes. The checks read a [History] and nothing else, so a saved one can be
// checked again.
package history

import (
	"time"

	"github.com/onceward/onceward/api"
)

// Moment is the time since the run began, by the harness's monotonic clock.
type Moment = time.Duration

// History is the record of one run.
type History struct {
	Setup Setup     `json:"setup"`
	Began time.Time `json:"began"`

	// Healed is when the last fault had been undone and the workers had stopped. After it comes the
	// read-back, which looks up every key once more.
	Healed Moment `json:"healed"`

	Clients []Client `json:"clients"`
	Calls   []Call   `json:"calls"` // the operations as the workload saw them
	Sends   []Send   `json:"sends"` // the operations as the network saw them
	Effects []Effect `json:"effects"`

	Followed []Event `json:"followed"` // the store's events, as a reader got them during the run
	Events   []Event `json:"events"`   // the same, as they were read at the end

	Faults   []Fault `json:"faults"`
	Terms    []Term  `json:"terms"`
	Hashes   []Hash  `json:"hashes"`
	Installs int     `json:"installs"` // snapshots that nodes installed
	Crashes  int     `json:"crashes"`  // crashes that were injected into an install

	Exits  []string `json:"exits"`  // a message for each node that exited by itself
	Stalls []string `json:"stalls"` // a message for each wait for progress that timed out
}

// Setup is what a run was asked to do.
type Setup struct {
	Simulated bool          `json:"simulated,omitzero"`
	Seed      uint64        `json:"seed"`
	Nodes     int           `json:"nodes"`
	LogStore  string        `json:"log_store"` // bolt, pebble, or both
	Teams     int           `json:"teams"`     // how many sets of callers there are, each with keys of its own
	Duration  time.Duration `json:"duration"`  // not counting idle time
	Faults    []FaultKind   `json:"faults"`
	Variant   string        `json:"variant,omitzero"` // if set, the only variant of those faults to inject
}

// Client is one instance of the product's Go client. Calls and sends refer to it by its index.
type Client struct {
	Node string `json:"node,omitzero"` // the only node that it knows, or empty if it knows them all
}

// Call is one operation, with its answer or its error.
type Call struct {
	Client int    `json:"client"`
	Op     Op     `json:"op"`
	Began  Moment `json:"began"`
	Ended  Moment `json:"ended"`

	Answer  *Answer     `json:"answer,omitzero"` // nil after an error
	Code    api.Code    `json:"code,omitzero"`
	Applied api.Applied `json:"applied,omitzero"`
}

// MayHaveApplied reports whether the operation was answered, or is a write that may have taken
// effect without an answer.
func (c *Call) MayHaveApplied() bool {
	return c.Answer != nil || c.Op.Writes() && c.Applied != api.AppliedNo
}

// Send is one operation in one HTTP request. A call has several sends if the client resent it. A
// withdrawal that the client makes by itself is a send without a call.
type Send struct {
	Call
	Request int  `json:"request"`       // the same for all the sends of a batch, which are stored in order
	Lost    bool `json:"lost,omitzero"` // the harness kept the reply from the client
}

// AcknowledgesWrite reports whether the send is a write whose answer reached the client.
func (s *Send) AcknowledgesWrite() bool { return s.Op.Writes() && s.Answer != nil && !s.Lost }

// Effect is a side effect that the simulated downstream carried out.
type Effect struct {
	Name      string `json:"name"`  // unique, and also the result that its holder commits
	Grant     Answer `json:"grant"` // the grant under which it ran
	FreesStep bool   `json:"frees_step,omitzero"`
	Reversed  bool   `json:"reversed,omitzero"` // an operator undid it, and then tried to reopen its key
}

// Term records that a node reported itself as the leader of a Raft term.
type Term struct {
	Number uint64 `json:"number"`
	Leader string `json:"leader"`
	Seen   Moment `json:"seen"`
}

// Hash is a node's hash of its state.
type Hash struct {
	api.StateHash
	Final bool `json:"final,omitzero"` // it was taken after the read-back
}

// StoreTime returns the time that a correct store would have shown at m.
func (h *History) StoreTime(m Moment) Time { return TimeOf(h.Began.Add(m)) }
