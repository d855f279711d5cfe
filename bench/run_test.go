package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func openStore(tb testing.TB) *api.Store {
	tb.Helper()
	store, err := engine.Open(tb.TempDir(), engine.Options{Timeout: testkit.Timeout})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = store.Close() })
	return store
}

// meddler is a backend that passes calls to a real store, and lets a test
// change what comes back.
type meddler struct {
	api.Backend // nil: a run needs no other method
	real        *api.Store
	meddle      func(api.Op, *api.Result)
	listErr     error
}

func (m *meddler) store(t *testing.T) *api.Store {
	store := api.NewStore(m, api.StoreOptions{Timeout: testkit.Timeout})
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func (m *meddler) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	results, err := m.real.Batch(ctx, ops...)
	for i := range results {
		m.meddle(ops[i], &results[i])
	}
	return results, err
}

func (m *meddler) List(ctx context.Context, list api.List) (api.Page, error) {
	if m.listErr != nil {
		return api.Page{}, m.listErr
	}
	return m.real.List(ctx, list)
}

func (m *meddler) Close() error { return nil }

// untilStopped is for a run that something other than the clock must end.
func untilStopped(w Workload) Options {
	return Options{Workload: w, Callers: 8, Batch: 5, Keys: 20, Duration: testkit.Timeout}
}

func expectNoneOpen(t *testing.T, store *api.Store) {
	t.Helper()
	for _, state := range []api.State{api.StatePending, api.StateInDoubt} {
		if page, err := store.List(t.Context(), api.List{AllNamespaces: true, State: state}); err != nil || len(page.Records) > 0 {
			t.Errorf("%d records are left %s; error %v", len(page.Records), state, err)
		}
	}
}

func TestEveryWorkloadPassesAnHonestStore(t *testing.T) {
	var results []Result
	for _, workload := range Workloads() {
		store := openStore(t)
		r, err := Run(t.Context(), store, Options{Workload: workload, Callers: 8, Batch: 5, Keys: 300, Duration: 50 * time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		results = append(results, r)
		if r.Count == 0 || !slices.IsSorted([]time.Duration{1, r.P50, r.P90, r.P99, r.P999, r.Max}) {
			t.Errorf("%s: got %+v", workload, r)
		}
		page, err := store.List(t.Context(), api.List{AllNamespaces: true})
		if err != nil || len(page.Records) == 0 {
			t.Fatalf("%s wrote nothing; error %v", workload, err)
		}
		for _, record := range page.Records {
			if record.Namespace != r.Namespace || record.ExpiresAt.IsZero() || record.TTL > 3*time.Minute {
				t.Fatalf("%s left %+v", workload, record)
			}
		}
		expectNoneOpen(t, store)
	}

	path := filepath.Join(t.TempDir(), "plot.svg")
	if err := Plot(path, "a title", results...); err != nil {
		t.Fatal(err)
	}
	if svg, _ := os.ReadFile(path); !strings.Contains(string(svg), "a title") || !strings.Contains(string(svg), "lookup-miss") {
		t.Error("the plot lacks its title, or a line")
	}
}

func TestBatchesAreCountedInMarks(t *testing.T) {
	r, err := Run(t.Context(), openStore(t), Options{Workload: MarkBatch, Batch: 10, Rate: 1000, Duration: 100 * time.Millisecond})
	if err != nil || r.Count+r.Missed != 100 {
		t.Errorf("%d marks and %d missed, want 100 in all; error %v", r.Count, r.Missed, err)
	}
}

// when returns a lie about the answers to one kind of operation that have that outcome.
func when[Op api.Op](outcome api.Outcome, change func(*api.Result)) func(api.Op, *api.Result) {
	return func(op api.Op, r *api.Result) {
		if _, ok := op.(Op); ok && r.Outcome == outcome {
			change(r)
		}
	}
}

func TestLiesAreCaught(t *testing.T) {
	corrupt := func(r *api.Result) { r.Record.Result = make([]byte, len(r.Record.Result)) }
	becomes := func(outcome api.Outcome, state api.State) func(*api.Result) {
		return func(r *api.Result) { r.Outcome, r.Record.State, r.Record.Result = outcome, state, nil }
	}
	for _, test := range []struct {
		workload Workload
		lie      func(api.Op, *api.Result)
		want     string
	}{
		{Claim, when[api.Claim](api.Claimed, becomes(api.InProgress, api.StatePending)), "is in_progress and pending, not claimed"},
		{Claim, when[api.Claim](api.Claimed, func(r *api.Result) { r.Record.Token = 0 }), "without a token"},
		{Claim, when[api.Claim](api.Claimed, func(r *api.Result) { r.Record.Key = "other" }), `the record of "other"`},
		{Cycle, when[api.Commit](api.OK, becomes(api.Stale, api.StatePending)), "is stale"},
		{Cycle, when[api.Commit](api.OK, func(r *api.Result) { r.Record.Token++ }), "and was granted"},
		{Mark, when[api.Mark](api.Claimed, becomes(api.Replay, api.StateCommitted)), "is replay"},
		{MarkBatch, when[api.Mark](api.Claimed, corrupt), "a result that was not written"},
		{LookupHit, when[api.Lookup](api.OK, becomes(api.OK, api.StateAbsent)), "is ok and absent"},
		{LookupHit, when[api.Lookup](api.OK, corrupt), "a result that was not written"},
		{LookupMiss, when[api.Lookup](api.OK, becomes(api.OK, api.StateCommitted)), "is ok and committed"},
		{Storm, when[api.Claim](api.Replay, corrupt), "a result that was not written"},
		{Storm, when[api.Claim](api.Replay, becomes(api.Claimed, api.StatePending)), "was granted"},
		{Storm, when[api.Claim](api.Claimed, becomes(api.InProgress, api.StatePending)), "was granted 0 times"},
		{Mixed, when[api.Claim](api.Replay, becomes(api.Claimed, api.StatePending)), "not replay"},
	} {
		t.Run(string(test.workload)+" "+test.want, func(t *testing.T) {
			liar := &meddler{real: openStore(t), meddle: test.lie}
			_, err := Run(t.Context(), liar.store(t), untilStopped(test.workload))
			if !errors.Is(err, ErrWrongAnswer) || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v", err)
			}
			expectNoneOpen(t, liar.real)
		})
	}
}

func TestStormChecksKeysThatGotFewClaims(t *testing.T) {
	liar := &meddler{real: openStore(t), meddle: when[api.Claim](api.Claimed, func(r *api.Result) { r.Outcome = api.InProgress })}
	_, err := Run(t.Context(), liar.store(t), Options{Workload: Storm, Rate: 1000, Duration: 2 * time.Millisecond})
	if !errors.Is(err, ErrWrongAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestCancelledRunSettlesEveryPage(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var claims atomic.Int32
	m := &meddler{real: openStore(t), meddle: when[api.Claim](api.Claimed, func(*api.Result) {
		if claims.Add(1) == 2*api.MaxListLimit {
			cancel()
		}
	})}
	if _, err := Run(ctx, m.store(t), Options{Workload: Claim, Duration: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	expectNoneOpen(t, m.real)
}

// slowPath is a backend on which claims time out, and arrive when the test says.
type slowPath struct {
	meddler
	claims chan api.Claim
}

func (s *slowPath) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	switch op := ops[0].(type) {
	case api.Claim:
		s.claims <- op
	case api.Release: // the store's own withdrawal is lost too
	default:
		return s.real.Batch(ctx, ops...)
	}
	return nil, &api.Error{Code: api.Unavailable, Applied: api.AppliedUnknown, Detail: "timed out"}
}

func TestClaimThatArrivesAfterTheRunIsRefused(t *testing.T) {
	path := &slowPath{meddler: meddler{real: openStore(t)}, claims: make(chan api.Claim, 1)}
	store := api.NewStore(path, api.StoreOptions{Timeout: testkit.Timeout})
	defer store.Close()
	if _, err := Run(t.Context(), store, Options{Workload: Claim, Callers: 1}); err == nil || !strings.Contains(err.Error(), "timed out") {
		t.Fatalf("got %v", err)
	}
	if answer, err := path.real.Claim(t.Context(), <-path.claims); err != nil || answer.Outcome != api.Sealed {
		t.Errorf("the late claim is %s; error %v", answer.Outcome, err)
	}
}

func TestFailureToSettleIsReported(t *testing.T) {
	m := &meddler{real: openStore(t), meddle: func(api.Op, *api.Result) {}, listErr: &api.Error{Code: api.Unavailable}}
	_, err := Run(t.Context(), m.store(t), Options{Workload: Claim, Duration: time.Millisecond})
	if err == nil || !strings.Contains(err.Error(), "open records may be left in namespace bench-") {
		t.Errorf("got %v", err)
	}
}
