package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAScrubLeavesWhatWasErasedInNoFile(t *testing.T) {
	t.Parallel()
	for _, reopened := range []bool{false, true} { // That moves the bytes from the journal to a table.
		dir, result, note, purged, kept := t.TempDir(), testkit.Secret(), testkit.Secret(), testkit.Secret(), testkit.Secret()
		store := open(t, dir, engine.Options{})
		token := do(t, store, api.Claim{Key: "k"}, api.Claimed).Record.Token
		do(t, store, api.Abandon{Key: "k", Token: token, Note: note}, api.OK)
		do(t, store, api.Commit{Key: "k", Token: token, Result: append(noise(100<<10), result...), Note: "another"}, api.OK)
		do(t, store, api.Mark{Namespace: "gone", Key: "k", Result: []byte(purged)}, api.Claimed)
		do(t, store, api.Mark{Key: "kept", Result: []byte(kept)}, api.Claimed)
		if reopened {
			must(t, store.Close())
			store = open(t, dir, engine.Options{})
		}
		for _, secret := range []string{result, note, purged} {
			if testkit.FilesWith(dir, secret) == nil {
				t.Fatal("the search cannot see what is stored")
			}
		}

		do(t, store, api.Redact{Key: "k"}, api.OK)
		for purge, more := (api.Purge{Namespace: "gone"}), true; more; more = purge.Cursor != "" {
			erased, err := store.Admin().Purge(t.Context(), purge)
			must(t, err)
			purge.Cursor = erased.Next
		}
		var scrub api.Scrub
		testkit.Eventually(t, "the scrub has ended", func() bool {
			nodes, err := store.Scrub(t.Context(), scrub)
			must(t, err)
			scrub.Index = nodes.Index
			return len(nodes.Done) == 1
		})
		if found := testkit.FilesWith(dir, result, note, purged); found != nil || testkit.FilesWith(dir, kept) == nil {
			t.Errorf("what was erased is in %v, or the rest is nowhere", found)
		}
	}
}

func TestWithinADayNoFileHasWhatWasErasedOrHasExpired(t *testing.T) {
	t.Parallel()
	var clock sim.Clock
	dir, erased, expired := t.TempDir(), testkit.Secret(), testkit.Secret()
	store := open(t, dir, engine.Options{})
	do(t, store, api.Mark{Key: "erased", Result: []byte(erased), TTL: 100 * time.Hour}, api.Claimed)
	do(t, store, api.Mark{Key: "expired", Result: []byte(expired), TTL: time.Second}, api.Claimed)
	do(t, store, api.Redact{Key: "erased"}, api.OK)
	must(t, store.Close())
	if testkit.FilesWith(dir, erased, expired) == nil {
		t.Fatal("the search cannot see what is stored")
	}
	clock.Advance(24 * time.Hour)
	open(t, dir, engine.Options{}.WithHost(&clock))
	testkit.Eventually(t, "the bytes are gone", func() bool { return testkit.FilesWith(dir, erased, expired) == nil })
}

func TestARestoreHasTheHistoryAndThePolicies(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir(), engine.Options{})
	_, err := store.Admin().SetPolicy(t.Context(), api.SetPolicy{Namespace: "n", MaxOpen: new(int64(3))})
	must(t, err)
	do(t, store, api.Seal{Namespace: "n", Key: "k", Note: "why"}, api.OK)
	data, _ := backupOf(t, store)
	var told [2]string
	for i, store := range []*api.Store{store, open(t, restore(t, data), engine.Options{})} {
		events, err := store.Events(t.Context(), api.Events{})
		must(t, err)
		namespaces, err := store.Namespaces(t.Context(), api.Namespaces{})
		must(t, err)
		if told[i] = fmt.Sprint(events, namespaces); len(events.Events) != 2 || told[i] != told[0] {
			t.Errorf("got %s, and before the backup %s", told[i], told[0])
		}
	}
}
