package once_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/guard/verdict"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestRetriesWithAReconcilerKeepTheAgeOfADoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		registry := prometheus.NewRegistry()
		store, err := engine.Open(w.TempDir(), engine.Options{Metrics: registry})
		if err != nil {
			w.Fatal(err)
		}
		defer store.Close()
		w.store = store

		op := once.Op{Key: "k"}
		w.leaveInDoubt(op)
		first := w.wantState("k", api.StateInDoubt)
		for range 3 {
			time.Sleep(time.Minute)
			w.wantCode(w.do(op, w.charge, noTrace), once.InDoubt)
		}
		if r := w.wantState("k", api.StateInDoubt); !r.InDoubtSince.Equal(first.InDoubtSince) || !r.QuietSince.Equal(first.QuietSince) {
			w.Errorf("the record was %+v, and is %+v", first, r)
		}
		if status, err := store.Admin().Status(w.Context()); status.Now.Sub(status.OldestInDoubt).Round(time.Second) != 3*time.Minute {
			w.Errorf("the status is %+v, %v", status, err)
		}
		if page, err := store.List(w.Context(), api.List{OlderThan: 179 * time.Second}); len(page.Records) != 1 {
			w.Errorf("the listing is %+v, %v", page, err)
		}
		scraped := httptest.NewRecorder()
		server.New(store, server.Options{Insecure: true, Metrics: registry}).
			ServeHTTP(scraped, httptest.NewRequestWithContext(w.Context(), http.MethodGet, "http://localhost/metrics", nil))
		if !regexp.MustCompile(`(?m)^onceward_\w*in_doubt\w*_seconds (180|179\.9)`).MatchString(scraped.Body.String()) {
			w.Errorf("the metrics are %s", scraped.Body)
		}
	})
}

func TestReconcilingKeepsTheFirstNoteAndTheLatestReason(t *testing.T) {
	for _, note := range []string{"", "order 7", "two\nlines"} {
		inWorld(t, func(w *world) {
			w.leaveInDoubt(once.Op{Key: "k", Note: note})
			first := w.wantState("k", api.StateInDoubt).Note
			for i := range 20 {
				w.wantCode(w.do(once.Op{Key: "k", Note: "a retry"}, w.charge, finding(0, fmt.Errorf("outage\n%d", i))), once.InDoubt)
				want := fmt.Sprint(first, "\nstill in doubt: reconciling could not tell: outage ", i)
				if got := w.wantState("k", api.StateInDoubt).Note; got != want || !strings.HasPrefix(got, note) {
					w.Fatalf("the note is %q, want %q", got, want)
				}
			}
		})
	}
}

func TestARerunStartsTheSettlingDelayAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k"}
		w.leaveInDoubt(op)
		time.Sleep(2 * once.DefaultSettle)
		w.leaveInDoubt(once.Op{Key: "k", Rerun: true})
		w.wantCode(w.do(op, w.charge, noTrace), once.InDoubt)
		time.Sleep(once.DefaultSettle)
		w.wantRun(w.do(op, w.charge, noTrace), 3)
	})
}

func TestAHolderThatCameBackBeforeTheTakeoverStartsTheSettlingDelayAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k"}
		token := w.wantState(w.leaveInDoubt(op), api.StateInDoubt).Token
		time.Sleep(2 * once.DefaultSettle)
		overtaken := w.link(func(op api.Op) bool {
			if claim, _ := op.(api.Claim); claim.Takeover != 0 {
				w.must(api.Renew{Key: "k", Token: token})
				w.must(api.Abandon{Key: "k", Token: token})
			}
			return false
		})
		w.wantCode(<-w.start(overtaken, op, w.charge, noTrace), once.InDoubt)
		w.wantEffects(1)
	})
}

func TestAStoreThatDoesNotDateADoubtNeverEndsTheSettlingDelay(t *testing.T) {
	inWorld(t, func(w *world) {
		op := once.Op{Key: "k"}
		w.leaveInDoubt(op)
		undated := testkit.Intercept(w.store, func(_ []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			results, err := send()
			results[0].Record.QuietSince = time.Time{}
			return results, err
		})
		w.wantCode(<-w.start(undated, op, w.charge, noTrace), once.InDoubt)
		w.wantEffects(1)
	})
}

func TestAnUnexpectedVerdictLeavesTheKeyInDoubt(t *testing.T) {
	for _, v := range []verdict.Verdict{"", "unclear", verdict.Done, verdict.InDoubt} {
		inWorld(t, func(w *world) {
			op, err := once.Op{Key: "k", Settle: time.Second}, verdict.Attach("test", v, errTimeout)
			w.wantCode(w.do(op, w.chargeThen(err)), once.InDoubt)
			w.wantState("k", api.StateInDoubt)

			time.Sleep(2 * op.Settle)
			w.wantCode(w.do(op, w.charge, finding(0, err)), once.InDoubt)
			w.wantState("k", api.StateInDoubt)
			w.wantEffects(1)
		})
	}
}
