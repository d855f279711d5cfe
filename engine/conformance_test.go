package engine_test

import (
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/conformance"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, embeddedTarget(t, t.TempDir(), engine.Options{}))
}

// embeddedTarget opens a store in dir, until the test ends.
func embeddedTarget(t *testing.T, dir string, opts engine.Options) conformance.Target {
	opts.Timeout = testkit.Timeout
	var (
		clock sim.Clock
		store atomic.Pointer[api.Store]
	)
	start := func() {
		s, err := engine.Open(dir, opts.WithHost(&clock))
		if err != nil {
			t.Fatalf("open the store: %v", err)
		}
		store.Store(s)
	}
	stop := func() {
		if err := store.Load().Close(); err != nil {
			t.Errorf("close the store: %v", err)
		}
	}
	start()
	t.Cleanup(stop)
	return conformance.Target{
		Store:   store.Load,
		Advance: clock.Advance,
		Restart: func() {
			stop()
			start()
		},
	}
}
