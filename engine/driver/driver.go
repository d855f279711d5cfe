// Package driver gives package raftfsm the parts of the engine that it runs behind
// a Raft log. It is not for users, and no promise of compatibility covers it.
//
// Go lets only the packages under engine import engine/internal, so this file is
// the complete list of what replication knows about the engine.
package driver

import (
	"github.com/onceward/onceward/engine/internal/pipeline"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/engine/internal/timekeeper"
)

// Machine is the state machine, which holds the records and applies committed entries to them.
type (
	Machine       = state.Machine // the records of one node
	MachineConfig = state.Config  // where and how a Machine stores them
	Entry         = state.Entry   // what one log entry holds
)

// OpenMachine and DecodeEntry are [state.Open] and [state.DecodeEntry].
var (
	OpenMachine = state.Open
	DecodeEntry = state.DecodeEntry
)

// Pipeline turns a leader's calls into log entries, and waits for their results.
type (
	Pipeline       = pipeline.Pipeline // batches calls, and answers reads
	PipelineConfig = pipeline.Config   // the log and the Machine that a Pipeline joins
	Log            = pipeline.Log      // what raftfsm implements on top of Raft
)

// NewPipeline is [pipeline.New].
var NewPipeline = pipeline.New

// Timekeeper tells the store's time on one machine.
type (
	Timekeeper = timekeeper.Keeper // measures time without trusting the wall clock
	Host       = timekeeper.Host   // the machine's clocks, which tests replace
	SystemHost = timekeeper.System // the real Host
)

// OpenTimekeeper is [timekeeper.Open].
var OpenTimekeeper = timekeeper.Open

// Version identifies a set of rules. All replicas decide an entry by the same one.
type Version = rules.Version

// The versions of the rules.
const (
	Version1      = rules.Version1
	Version2      = rules.Version2
	LatestVersion = rules.Latest
)
