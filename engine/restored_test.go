package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func wantPaused(t *testing.T, store *api.Store, op api.Op) {
	t.Helper()
	answer, err := store.Do(t.Context(), op)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.Paused || e.Applied != api.AppliedNo || !strings.Contains(e.Detail, "onceward resume") {
		t.Errorf("%+v: got %q, %v; want paused", op, answer.Outcome, err)
	}
}

func TestARestoredStoreStartsNoWorkUntilItIsResumed(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir(), engine.Options{})
	do(t, store, api.Mark{Key: "done"}, api.Claimed)
	doubted := do(t, store, api.Claim{Key: "doubted"}, api.Claimed).Record.Token
	do(t, store, api.Abandon{Key: "doubted", Token: doubted}, api.OK)
	do(t, store, api.Release{Key: "released", Attempt: "lost"}, api.OK)
	data, _ := backupOf(t, store)

	dir := restore(t, data)
	store = open(t, dir, engine.Options{})
	id := store.Admin().Identity().Cluster
	for _, claim := range []api.Claim{{Key: "new"}, {Step: "s"}, {Key: "released"}, {Key: "doubted", Takeover: doubted}} {
		wantPaused(t, store, claim)
	}
	do(t, store, api.Claim{Key: "done"}, api.Replay)
	do(t, store, api.Mark{Key: "ran since"}, api.Claimed)
	do(t, store, api.Seal{Key: "never"}, api.OK)
	doubted = do(t, store, api.Claim{Key: "doubted", Takeover: doubted, Reconcile: true}, api.Claimed).Record.Token
	do(t, store, api.Commit{Key: "doubted", Token: doubted}, api.OK)
	if status, _ := store.Admin().Status(t.Context()); !status.Paused || !strings.Contains(status.Problem, "onceward resume") {
		t.Errorf("its status is %+v", status)
	}

	// After a kill the journal is replayed, and must refuse the same claims.
	dir = testkit.CopyDir(t, dir)
	store = open(t, dir, engine.Options{})
	wantPaused(t, store, api.Claim{Key: "new"})
	must(t, store.Admin().Resume(t.Context()))
	must(t, store.Admin().Resume(t.Context()))

	store = open(t, testkit.CopyDir(t, dir), engine.Options{})
	do(t, store, api.Claim{Key: "new"}, api.Claimed)
	do(t, store, api.Claim{Key: "ran since"}, api.Replay)
	if status, _ := store.Admin().Status(t.Context()); status.Paused || status.Problem != "" || status.Cluster != id {
		t.Errorf("%s now has the status %+v", id, status)
	}
}

// site serves one store after another at one address.
type site struct {
	url     string
	handler atomic.Pointer[server.Handler]
}

func newSite(t *testing.T) *site {
	s := new(site)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handler.Load().ServeHTTP(w, r) }))
	t.Cleanup(srv.Close)
	s.url = srv.URL
	return s
}

func (s *site) serve(t *testing.T, dir string) *api.Store {
	store := open(t, dir, engine.Options{})
	s.handler.Store(server.New(store, server.Options{}))
	return store
}

func TestAClientThatHasSeenALaterStateRefusesAnOldCopy(t *testing.T) {
	t.Parallel()
	dir, s := t.TempDir(), newSite(t)
	store := s.serve(t, dir)
	early, late := testkit.Dial(t, testkit.Timeout, s.url), testkit.Dial(t, testkit.Timeout, s.url)
	do(t, early, api.Mark{Key: "before"}, api.Claimed)
	old := testkit.CopyDir(t, dir) // as a snapshot of the disk would be, while the store runs
	do(t, late, api.Mark{Key: "after"}, api.Claimed)

	must(t, store.Close())
	store = s.serve(t, dir)
	seen := do(t, late, api.Mark{Key: "after"}, api.Replay).Now // a restart is no old copy
	must(t, store.Close())

	// The copy stays refused, however far it goes on and though it is restarted.
	for range 3 {
		store = s.serve(t, old)
		wantError(t, store.Admin().Remembers(t.Context(), seen), "old copy")
		for i := range 10 {
			do(t, early, api.Seal{Key: fmt.Sprint(i)}, api.OK)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		_, err := late.Claim(ctx, api.Claim{Key: "after"})
		cancel()
		wantError(t, err, "old copy")
		if got := do(t, early, api.Lookup{Key: "after"}, api.OK).Record; got.Attempts != 0 {
			t.Errorf("the refused claim has left %+v", got)
		}
		must(t, store.Close())
	}
}

func TestACopyFromBeforeTheFirstEntryIsAnOldCopyToo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store := open(t, dir, engine.Options{})
	old := testkit.CopyDir(t, dir)
	seen := do(t, store, api.Mark{Key: "k"}, api.Claimed).Now
	store = open(t, old, engine.Options{})
	must(t, store.Admin().Ready(t.Context()))
	wantError(t, store.Admin().Remembers(t.Context(), seen), "old copy")
}

// A key's holder may have gone on renewing after the backup, and may still have a request on its
// way.
func TestNoHolderCountsAsSilentFromBeforeARestore(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	held := do(t, m.store, api.Claim{Key: "k", Lease: time.Minute}, api.Claimed).Record
	data, _ := backupOf(t, m.store)
	m.restart(func() { m.dir = restore(t, data) })
	data, _ = backupOf(t, m.store) // of a store that is paused itself
	m.restart(func() { m.dir = restore(t, data); m.clock.Advance(time.Hour) })

	page, err := m.store.List(t.Context(), api.List{})
	must(t, errors.Join(err, m.store.Admin().Resume(t.Context())))
	m.restart(func() { m.clock.Advance(time.Hour) })
	for _, r := range []api.Record{
		page.Records[0],
		do(t, m.store, api.Lookup{Key: "k"}, api.OK).Record,
		do(t, m.store, api.Claim{Key: "k", Takeover: held.Token, Reconcile: true}, api.Claimed).Record,
	} {
		if !r.QuietSince.Equal(page.Now) || !r.InDoubtSince.Equal(held.LeaseUntil) {
			t.Errorf("restored at %s, it has %+v", page.Now, r)
		}
	}
}

func TestTokensRiseAfterARestoreThoughTheClockWasAheadForTheBackup(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.clock.Step(day)
	data, _ := backupOf(t, m.store)
	m.clock.Step(-day)
	m.clock.Advance(time.Hour)
	forgotten := do(t, m.store, api.Mark{Key: "k"}, api.Claimed).Record.Token
	m.restart(func() { m.dir = restore(t, data) })
	if token := do(t, m.store, api.Mark{Key: "k"}, api.Claimed).Record.Token; token <= forgotten {
		t.Errorf("token %d follows the forgotten %d", token, forgotten)
	}
}
