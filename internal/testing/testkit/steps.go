package testkit

import (
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/testing/sim"
)

// Steps shows a test each change to a [sim.Disk], one at a time, so that the test can copy what a
// power loss at that moment would leave. Once the disk is in use, set the fields in [Steps.Between].
type Steps struct {
	Before func(errorfs.Op)       // if set, is called before each step
	Drops  func(path string) bool // if set, picks the syncs that the disk only pretends to make

	mu sync.Mutex
}

// Between calls f while neither of the fields is being called.
func (s *Steps) Between(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Hook is the argument for [sim.Disk.Before].
//
// A WriteAt does not count as a step. Nearly all of its calls write zeros ahead of a write-ahead log,
// as part of a Write that is a step already.
func (s *Steps) Hook(op errorfs.Op) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Before != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileWriteAt {
		s.Before(op)
	}
	if s.Drops != nil && op.Kind == errorfs.OpFileSync && s.Drops(op.Path) {
		return sim.ErrDropped
	}
	return nil
}
