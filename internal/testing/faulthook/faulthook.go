// Package faulthook names the files through which jepsen-lite gives a node a
// wrong clock, a stalled disk or a crash. Only a node built with [BuildTag]
// looks for them.
//
// They are files, and are read at each use, so that a change holds from one
// instant on, even for a process that is paused or has yet to start.
package faulthook

// BuildTag puts the hooks in a build.
const BuildTag = "jepsen"

// Each of these, added to the path of a node's data directory, names a file.
const (
	// Clock holds a duration, which the node adds to its wall clock.
	Clock = ".clock"

	// Stall blocks the node's writes for as long as it exists.
	Stall = ".stall"

	// Crash holds a [Stage] and a number. When the node next reaches that stage it
	// removes the file, and kills itself after that many operations on its files.
	Crash = ".crash"
)

// Stage is a part of installing a snapshot. Crashes are counted from each, since a count
// from the first alone would not get past the files of a large one.
type Stage int

// The stages, in order.
const (
	Receive Stage = iota
	Clone         // into the next database
	Switch        // to that database

	Stages = iota
)

// CrashMessage is what a node logs as it kills itself.
const CrashMessage = "crashing in a snapshot install, as told"
