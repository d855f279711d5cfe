package state

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Otherwise a key with a long history could hold up every namespace, by being redacted over and over.
// Reading an event allocates, so the allocations count the work.
func TestARedactionDoesNotReadAgainWhatTheLastHasErased(t *testing.T) {
	m, index := openMachine(t, vfs.NewMem(), false, true), uint64(0)
	defer func() { must(t, m.Close()) }()
	apply := func(ops ...api.Op) {
		index++
		_, err := m.Apply(Entry{Index: index, Version: rules.Version2, Stamp: clock.Of(epoch), Batches: [][]api.Op{ops}})
		must(t, err)
	}
	const rounds = 2000
	for range rounds {
		apply(api.Seal{Namespace: "n", Key: "k", TTL: api.DefaultTTL, Note: "no"}, api.Reopen{Namespace: "n", Key: "k", Note: "yes"})
	}
	page, err := m.History(api.History{Namespace: "n", Key: "k", Limit: 3 * rounds})
	must(t, err)
	equal(t, "the number of events", len(page.Events), 2*rounds)
	// AllocsPerRun leaves out its first run, which is the one that erases them.
	if allocs := testing.AllocsPerRun(5, func() { apply(api.Redact{Namespace: "n", Key: "k"}) }); allocs > rounds/2 {
		t.Errorf("a repeated redaction made %.0f allocations", allocs)
	}
}
