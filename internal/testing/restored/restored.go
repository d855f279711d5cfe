// Package restored makes paused stores for tests, by restoring a backup. It cannot be part of
// package testkit, because it imports the engine, and the engine's own tests import testkit.
package restored

import (
	"bytes"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

// From returns a store that is restored from a backup of original, and so is paused.
// It is closed when the test ends.
func From(tb testing.TB, original *api.Store) *api.Store {
	tb.Helper()
	var backup bytes.Buffer
	if _, err := original.Admin().Backup(tb.Context(), &backup); err != nil {
		tb.Fatal(err)
	}
	dir := tb.TempDir()
	if _, err := engine.Restore(tb.Context(), dir, &backup); err != nil {
		tb.Fatal(err)
	}
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = store.Close() })
	return store
}

// Resume lets store grant keys again.
func Resume(tb testing.TB, store *api.Store) {
	tb.Helper()
	if err := store.Admin().Resume(tb.Context()); err != nil {
		tb.Fatal(err)
	}
}
