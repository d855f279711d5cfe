package state

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestNoEntryIsJournaledWhileACheckpointCopiesTheLog(t *testing.T) {
	var watched atomic.Pointer[Machine]
	copies := 0
	m := openMachine(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if m := watched.Load(); m != nil && op.Kind == errorfs.OpOpen && strings.HasSuffix(op.Path, ".log") {
			if copies++; m.applyMu.TryLock() {
				m.applyMu.Unlock()
				t.Error("Apply is free to write to the log as it is copied")
			}
		}
		return nil
	})), true, true)
	defer m.Close()
	markEach(t, m, "a1")
	testkit.Eventually(t, "the filter is built", func() bool {
		m.mu.RLock()
		defer m.mu.RUnlock()
		return m.published.filter != nil
	})

	watched.Store(m)
	if _, err := m.Checkpoint("checkpoint"); err != nil || copies == 0 {
		t.Errorf("%d logs were copied: %v", copies, err)
	}
}
