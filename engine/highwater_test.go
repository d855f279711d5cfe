package engine_test

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// Lookups do not wait for a write, so they could see an entry after its sync but before the
// high-water mark is raised.
func TestNoLookupIsAheadOfTheHighWaterMark(t *testing.T) {
	t.Parallel()
	var stall atomic.Bool
	stalled, resume := make(chan struct{}), make(chan struct{})
	disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if filepath.Base(op.Path) == "highwater" && stall.CompareAndSwap(true, false) {
			close(stalled)
			<-resume
		}
		return nil
	}))
	store := open(t, t.TempDir(), engine.Options{Timeout: testkit.Timeout}.WithFS(disk))
	do(t, store, api.Mark{Key: "earlier"}, api.Claimed)

	stall.Store(true)
	marked := make(chan error, 1)
	go func() {
		_, err := store.Mark(t.Context(), api.Mark{Key: "k"})
		marked <- err
	}()
	<-stalled
	ctx, cancel := context.WithTimeout(t.Context(), time.Second) // It waits if the logged clock is too old.
	defer cancel()
	if answer, err := store.Lookup(ctx, api.Lookup{Key: "k"}); err == nil && answer.Record.State != api.StateAbsent {
		t.Errorf("a lookup saw the record %s before the mark was written", answer.Record.State)
	}
	close(resume)
	must(t, <-marked)
}
