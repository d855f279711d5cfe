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

// Machine is the state machine, which holds one node's records and applies committed entries.
type Machine = state.Machine

// MachineConfig says where and how a [Machine] stores its records.
type MachineConfig = state.Config

// OpenMachine is [state.Open].
var OpenMachine = state.Open

// Entry is what one entry of the log holds.
type Entry = state.Entry

// DecodeEntry is [state.DecodeEntry].
var DecodeEntry = state.DecodeEntry

// Pipeline turns a leader's calls into log entries, and answers its reads.
type Pipeline = pipeline.Pipeline

// PipelineConfig names the [Log] and the [Machine] that a [Pipeline] joins.
type PipelineConfig = pipeline.Config

// NewPipeline is [pipeline.New].
var NewPipeline = pipeline.New

// Silent is [pipeline.Silent].
const Silent = pipeline.Silent

// Waiters are the lookups that wait on one node.
type Waiters = pipeline.Waiters

// WaitSource is where [Waiters] get their answers.
type WaitSource = pipeline.Source

// Log is what raftfsm implements on top of Raft.
type Log = pipeline.Log

// Timekeeper tells the store's time on one computer, without trusting its wall clock.
type Timekeeper = timekeeper.Keeper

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
