package engine_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/base/names"
)

func move(t *testing.T, store *api.Store, m api.Move) api.Moved {
	t.Helper()
	moved, err := store.Admin().Move(t.Context(), m)
	must(t, err)
	return moved
}

func restoreWith(t *testing.T, data []byte, opts engine.RestoreOptions) (dir string, _ error) {
	dir = t.TempDir()
	_, err := engine.RestoreWith(t.Context(), dir, bytes.NewReader(data), opts)
	return dir, err
}

// copyOf closes some namespaces, and returns a store in which they are arriving.
func copyOf(t *testing.T, old *api.Store, namespaces ...string) *api.Store {
	t.Helper()
	for _, namespace := range namespaces {
		move(t, old, api.Move{Namespace: namespace, Action: api.MoveClose})
	}
	data, _ := backupOf(t, old)
	dir, err := restoreWith(t, data, engine.RestoreOptions{Namespaces: namespaces})
	must(t, err)
	return open(t, dir, engine.Options{})
}

func handOver(t *testing.T, old, next *api.Store, namespace string) error {
	t.Helper()
	ticket := move(t, next, api.Move{Namespace: namespace, Action: api.MoveTicket}).Ticket
	handed, err := old.Admin().Move(t.Context(), api.Move{Namespace: namespace, Action: api.MoveHandOver, Ticket: ticket})
	if err == nil {
		for range 2 { // A repeat must succeed too.
			move(t, next, api.Move{Namespace: namespace, Action: api.MoveOpen, Receipt: handed.Receipt})
		}
	}
	return err
}

func wantClaimRefused(t *testing.T, store *api.Store, namespace, part string) {
	t.Helper()
	_, err := store.Claim(t.Context(), api.Claim{Namespace: namespace, Key: "new"})
	wantError(t, err, part)
}

func TestAMovedNamespaceArrivesWholeAndAlone(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	tokens := map[string]api.Token{}
	for _, in := range []string{"a", "ab", "b", api.DefaultNamespace} {
		_, err := old.Admin().SetPolicy(t.Context(), api.SetPolicy{Namespace: in, History: api.HistoryAll, MaxOpen: new(int64(9))})
		must(t, err)
		do(t, old, api.Mark{Namespace: in, Key: "done", Step: "s", Result: []byte("of " + in + ".")}, api.Claimed)
		tokens[in] = do(t, old, api.Claim{Namespace: in, Key: "held", Lease: time.Hour}, api.Claimed).Record.Token
	}
	contents := func(store *api.Store) []any {
		page, err := store.List(t.Context(), api.List{Namespace: "a"})
		must(t, err)
		history, err := store.History(t.Context(), api.History{Namespace: "a", Key: "done"})
		must(t, err)
		listed, err := store.Namespaces(t.Context(), api.Namespaces{Namespace: "a"})
		must(t, err)
		return []any{page.Records, history.Events, listed.Namespaces[0].Policy, listed.Namespaces[0].Bytes}
	}
	before := contents(old)

	next := copyOf(t, old, "a", "b")
	must(t, next.Admin().Ready(t.Context()))
	wantClaimRefused(t, next, "a", "forbidden: arriving")
	must(t, handOver(t, old, next, "a"))
	if after := contents(next); !reflect.DeepEqual(before, after) {
		t.Errorf("%+v has arrived as %+v", before, after)
	}
	do(t, next, api.Claim{Namespace: "a", Key: "other", Step: "s"}, api.StepHeld)
	do(t, next, api.Commit{Namespace: "a", Key: "held", Token: tokens["a"]}, api.OK)
	if token := do(t, next, api.Claim{Namespace: "a", Key: "new"}, api.Claimed).Record.Token; token <= tokens[api.DefaultNamespace] {
		t.Errorf("the token has fallen to %d", token)
	}
	wantClaimRefused(t, next, "b", "forbidden: arriving")
	must(t, handOver(t, old, next, "b"))
	do(t, next, api.Claim{Namespace: "b", Key: "new"}, api.Claimed)

	// The other namespaces stay behind, even after an ordinary restore of the new store.
	data, summary := backupOf(t, next)
	if bytes.Contains(data, []byte("of ab.")) || !bytes.Contains(data, []byte("of a.")) || summary.Records != 6 {
		t.Errorf("the new store has the wrong records: %+v", summary)
	}
	restored := open(t, restore(t, data), engine.Options{})
	must(t, restored.Admin().Resume(t.Context()))
	for _, in := range []string{"ab", "never used"} {
		wantClaimRefused(t, restored, in, "belongs to the store "+old.Admin().Identity().Cluster)
	}
	do(t, restored, api.Claim{Namespace: "a", Key: "newer"}, api.Claimed)
	move(t, restored, api.Move{Namespace: "never used", Action: api.MoveOpen, TakeFrom: old.Admin().Identity().Cluster})
	do(t, restored, api.Claim{Namespace: "never used", Key: "new"}, api.Claimed)
}

func TestARedactionReachesTheCopiesOfAResultOnlyWhereTheNamespaceIs(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	do(t, old, api.Mark{Namespace: "a", Key: "original"}, api.Claimed)
	for i := range 20 { // These are more than one entry redacts.
		do(t, old, api.Mark{Namespace: "a", Key: fmt.Sprint(i), Note: names.CopyOf + "original", Result: make([]byte, api.MaxResultBytes)}, api.Claimed)
	}
	next := copyOf(t, old, "a")
	must(t, handOver(t, old, next, "a"))
	_, err := old.Do(t.Context(), api.Redact{Namespace: "a", Key: "original"})
	wantError(t, err, "forbidden: elsewhere")
	do(t, next, api.Redact{Namespace: "a", Key: "original"}, api.OK)
	if !do(t, next, api.Lookup{Namespace: "a", Key: "9"}, api.OK).Record.Redacted {
		t.Error("a copy has kept the result")
	}
}

func TestARestoreRefusesABackupThatIsNotForIt(t *testing.T) {
	t.Parallel()
	old, onlyA := open(t, t.TempDir(), engine.Options{}), engine.RestoreOptions{Namespaces: []string{"a"}}
	wantRefusal := func(opts engine.RestoreOptions, part string) {
		t.Helper()
		data, _ := backupOf(t, old)
		dir, err := restoreWith(t, data, opts)
		wantError(t, err, part)
		wantRefused(t, dir, "restore again")
	}
	wantRefusal(onlyA, `"a" was not closed`)
	next := copyOf(t, old, "a")
	wantRefusal(engine.RestoreOptions{Namespaces: []string{"a", "b"}}, `"b" was not closed`)
	wantRefusal(engine.RestoreOptions{}, "--all-namespaces")
	must(t, handOver(t, old, next, "a"))
	wantRefusal(onlyA, `"a" was not closed`)
}

func TestEveryChangeAfterTheBackupStopsTheHandOver(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	token := do(t, old, api.Claim{Namespace: "a", Key: "held", Lease: time.Hour}, api.Claimed).Record.Token
	purge, err := old.Admin().Purge(t.Context(), api.Purge{Namespace: "a"})
	must(t, err)
	for _, change := range []func(){
		func() { do(t, old, api.Renew{Namespace: "a", Key: "held", Token: token}, api.OK) },
		func() { do(t, old, api.Redact{Namespace: "a", Key: "only in the history"}, api.OK) },
		func() { move(t, old, api.Move{Namespace: "a", Action: api.MoveOpen}) },
		func() {
			_, err = old.Admin().SetPolicy(t.Context(), api.SetPolicy{Namespace: "a", Rate: new(int64(5))})
		},
		func() { _, err = old.Admin().Purge(t.Context(), api.Purge{Namespace: "a", Cursor: purge.Next}) },
	} {
		next := copyOf(t, old, "a")
		change()
		must(t, err)
		move(t, old, api.Move{Namespace: "a", Action: api.MoveClose})
		wantError(t, handOver(t, old, next, "a"), "changed since the backup")
	}
	next := copyOf(t, old, "a")
	do(t, old, api.Mark{Namespace: "b", Key: "k"}, api.Claimed)
	must(t, handOver(t, old, next, "a"))
}

func TestAStoreThatIsRestoredInMidMoveDecidesNothingByItself(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	next := copyOf(t, old, "a")
	data, summary := backupOf(t, old)
	dir, err := restoreWith(t, data, engine.RestoreOptions{AllNamespaces: true})
	must(t, err)
	restored := open(t, dir, engine.Options{})

	wantError(t, handOver(t, restored, next, "a"), "may have been handed over")
	_, err = restored.Admin().Move(t.Context(), api.Move{Namespace: "a", Action: api.MoveOpen})
	wantError(t, err, "may have been handed over")
	move(t, restored, api.Move{Namespace: "a", Action: api.MoveOpen, TakeFrom: summary.Cluster})
	wantClaimRefused(t, restored, "a", "paused: ")
	wantError(t, handOver(t, restored, copyOf(t, restored, "a"), "a"), "paused after a restore")
}

func TestAStoreKeepsTrackOfOnlySoManyMoves(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir(), engine.Options{})
	for i := range 1000 {
		move(t, store, api.Move{Namespace: fmt.Sprint(i), Action: api.MoveClose})
	}
	_, err := store.Admin().Move(t.Context(), api.Move{Namespace: "a", Action: api.MoveClose})
	wantError(t, err, "too_large")
	move(t, store, api.Move{Namespace: "0", Action: api.MoveOpen})
	move(t, store, api.Move{Namespace: "a", Action: api.MoveClose})
}

func TestAReceiptEndsNoPauseThatAnotherNamespaceNeeds(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	lost := copyOf(t, old, "a", "b")
	must(t, handOver(t, old, lost, "a"))
	data, _ := backupOf(t, lost)
	next := open(t, restore(t, data), engine.Options{})
	must(t, handOver(t, old, next, "b"))
	wantClaimRefused(t, next, "a", "paused: ")
}

func TestAStoreThatTakesAStaleCopyPausesUntilItsKeysAreMarked(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	next := copyOf(t, old, "a", "b")
	must(t, handOver(t, old, next, "a"))
	for _, take := range []struct {
		namespace string
		by, from  *api.Store
	}{{"b", next, old}, {"a", old, next}} {
		move(t, take.by, api.Move{Namespace: take.namespace, Action: api.MoveOpen, TakeFrom: take.from.Admin().Identity().Cluster})
		wantClaimRefused(t, take.by, take.namespace, "paused: ")
		do(t, take.by, api.Mark{Namespace: take.namespace, Key: "ran"}, api.Claimed)
		must(t, take.by.Admin().Resume(t.Context()))
		do(t, take.by, api.Claim{Namespace: take.namespace, Key: "new"}, api.Claimed)
	}
}

func TestACopyThatIsDisownedCanBePurgedAndNeverOpens(t *testing.T) {
	t.Parallel()
	old := open(t, t.TempDir(), engine.Options{})
	do(t, old, api.Mark{Namespace: "b", Key: "k"}, api.Claimed)
	next := copyOf(t, old, "a", "b")
	must(t, handOver(t, old, next, "a"))
	ticket := move(t, next, api.Move{Namespace: "b", Action: api.MoveTicket}).Ticket
	move(t, next, api.Move{Namespace: "b", Action: api.MoveDisown, Owner: old.Admin().Identity().Cluster})
	begun, err := next.Admin().Purge(t.Context(), api.Purge{Namespace: "b"})
	must(t, err)
	purged, err := next.Admin().Purge(t.Context(), api.Purge{Namespace: "b", Cursor: begun.Next})
	if must(t, err); purged.Records != 1 {
		t.Errorf("the purge deleted %d records", purged.Records)
	}
	receipt := move(t, old, api.Move{Namespace: "b", Action: api.MoveHandOver, Ticket: ticket}).Receipt
	_, err = next.Admin().Move(t.Context(), api.Move{Namespace: "b", Action: api.MoveOpen, Receipt: receipt})
	wantError(t, err, "no say in it")
	do(t, next, api.Claim{Namespace: "a", Key: "new"}, api.Claimed)
}

// fumbler is an operator who takes the steps of a move at random, on any store, with any backup, ticket
// or receipt that it has ever seen. It only never uses take_from, nor purges a namespace that is serving.
type fumbler struct {
	*rand.Rand
	t      *testing.T
	dirs   []string
	stores []*api.Store

	backups           [][]byte
	tickets, receipts []string
}

// recent returns one of the last few of count things, or now and then any.
func (f *fumbler) recent(count int) int {
	if f.IntN(4) == 0 {
		return f.IntN(count)
	}
	return count - 1 - f.IntN(min(count, 2))
}

func (f *fumbler) step() {
	t, i := f.t, f.IntN(len(f.stores))
	admin := f.stores[i].Admin()
	try := func(m api.Move) api.Moved {
		m.Namespace = "moving"
		moved, err := admin.Move(t.Context(), m)
		if err != nil && !isRefusal(err, api.Invalid) {
			t.Fatal(err)
		}
		return moved
	}
	listed, err := f.stores[i].Namespaces(t.Context(), api.Namespaces{Namespace: "moving"})
	must(t, err)
	switch stage, n := listed.Namespaces[0].Stage, f.IntN(40); {
	case n < 6:
		try(api.Move{Action: api.MoveClose})
	case n < 10 && (stage == api.StageClosed || n == 6):
		data, _ := backupOf(t, f.stores[i])
		f.backups = append(f.backups, data)
	case n == 10 && len(f.backups) > 0:
		dir, err := restoreWith(t, f.backups[f.recent(len(f.backups))], engine.RestoreOptions{Namespaces: []string{"moving"}})
		if err == nil {
			f.dirs, f.stores = append(f.dirs, dir), append(f.stores, open(t, dir, engine.Options{}))
		}
	case n < 18:
		if ticket := try(api.Move{Action: api.MoveTicket}).Ticket; ticket != "" {
			f.tickets = append(f.tickets, ticket)
		}
	case n < 28:
		if receipt := try(api.Move{Action: api.MoveHandOver, Ticket: f.tickets[f.recent(len(f.tickets))]}).Receipt; receipt != "" {
			f.receipts = append(f.receipts, receipt)
		}
	case n < 35:
		try(api.Move{Action: api.MoveOpen, Receipt: f.receipts[f.recent(len(f.receipts))]})
	case n == 35:
		try(api.Move{Action: api.MoveOpen})
	case n == 36:
		must(t, admin.Resume(t.Context()))
	case n == 37:
		must(t, f.stores[i].Close())
		f.stores[i] = open(t, f.dirs[i], engine.Options{})
	case n == 38 && stage == api.StageArriving:
		try(api.Move{Action: api.MoveDisown, Owner: "another"})
	case stage != api.StageServing:
		if begun, err := admin.Purge(t.Context(), api.Purge{Namespace: "moving"}); err == nil {
			_, err = admin.Purge(t.Context(), api.Purge{Namespace: "moving", Cursor: begun.Next})
			must(t, err)
		}
	}
}

func TestNoOrderOfStepsGrantsAKeyTwice(t *testing.T) {
	t.Parallel()
	moves := 0
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := &fumbler{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, dirs: []string{t.TempDir()}, tickets: []string{"none"}, receipts: []string{"none"}}
			f.stores = []*api.Store{open(t, f.dirs[0], engine.Options{})}
			granted, last := map[api.Claim]int{}, 0
			for step := range 250 {
				f.step()
				// Every store is asked for a new key, and for old ones, which a stale copy would lack.
				for i, store := range f.stores {
					for _, claim := range []api.Claim{
						{Namespace: "moving", Key: fmt.Sprint(step)}, {Namespace: "moving", Key: fmt.Sprint(f.IntN(step + 1))},
						{Namespace: "staying", Key: fmt.Sprint(step)},
					} {
						if answer, _ := store.Claim(t.Context(), claim); answer.Outcome != api.Claimed {
							continue
						}
						if first, twice := granted[claim]; twice {
							t.Fatalf("at step %d, store %d granted %+v, as store %d had", step, i, claim, first)
						}
						if granted[claim] = i; claim.Namespace == "moving" && i != last {
							moves, last = moves+1, i
						}
					}
				}
			}
		})
	}
	if t.Logf("%d moves", moves); moves < 5 {
		t.Error("too few moves were finished to show anything")
	}
}
