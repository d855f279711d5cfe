// Package faulthook names the files through which jepsen-lite gives a node a wrong clock, a stalled
// disk or a crash. Only a node that was built with [BuildTag] looks for them.
//
// The node reads the files at each use. A fault therefore takes effect at a known instant, even if
// the process is paused or has not started yet, which a signal or a request could not achieve.
package faulthook

// BuildTag is the build tag that compiles the hooks into a node.
const BuildTag = "jepsen"

// Each of these suffixes, appended to the path of a node's data directory, names a file.
const (
	// Clock holds a duration, which the node adds to its wall clock.
	Clock = ".clock"

	// Stall blocks the node's writes for as long as it exists.
	Stall = ".stall"

	// Crash holds a [Stage] and a number. When the node next reaches that stage, it removes the
	// file. It then kills itself after that many operations that change its files.
	Crash = ".crash"
)

// Stage is one part of installing a snapshot. A crash is timed from the start of a stage. If it
// were timed from the start of the install, it would always come while a large snapshot was still
// being received.
type Stage int

// These are the stages, in order.
const (
	Receive Stage = iota // the node receives the snapshot's files
	Clone                // it copies them into a new database
	Switch               // it makes that database the current one

	Stages = iota // the number of stages
)

// CrashMessage is what a node logs just before it kills itself. It lets jepsen-lite tell that crash
// from a real one.
const CrashMessage = "crashing in a snapshot install, as told"
