package faulthook

import (
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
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

// Countdown picks the operation of a disk at which a node is to crash in an install.
type Countdown struct {
	// Begin is called when a stage begins. It returns which write from then on is the one, or zero
	// to leave the stage alone.
	Begin func(Stage) int

	left atomic.Int64 // it starts at zero, so it counts down to zero only once it has been set
}

// EndsAt counts an operation, and reports whether the node is to crash before it.
func (c *Countdown) EndsAt(op errorfs.Op) bool {
	if op.Kind.ReadOrWrite() != errorfs.OpIsWrite {
		return false
	}
	if stage, ok := stageBegunBy(op); ok {
		if count := c.Begin(stage); count > 0 {
			c.left.Store(int64(count))
		}
	}
	return c.left.Add(-1) == 0
}

// stageBegunBy tells the stages by their files. A node's own snapshots link their tables and create
// none, and its first database is number 1.
func stageBegunBy(op errorfs.Op) (Stage, bool) {
	has := func(part string) bool { return strings.Contains(op.Path, part) }
	switch {
	case has("db-000001"):
		return 0, false
	case op.Kind == errorfs.OpCreate && has("snapshot-") && has(".sst"):
		return Receive, true
	case op.Kind == errorfs.OpMkdirAll && has("state/db-"):
		return Clone, true
	case op.Kind == errorfs.OpCreate && has("marker.current."):
		return Switch, true
	}
	return 0, false
}
