package oncehttp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/testing/restored"
)

// inEachScope runs test for each kind of scope, with a key alone and on a step.
func inEachScope(t *testing.T, test func(s *shop, opts oncehttp.Options, route string)) {
	for name, scope := range map[string]oncehttp.Scope{
		"single tenant": oncehttp.SingleTenant, "account": oncehttp.ScopeHeaders("Account"), "credential": oncehttp.ScopeHeaders("Authorization"),
	} {
		for _, route := range []string{"POST /charge", "POST /orders/7/pay"} {
			t.Run(name+" "+route, func(t *testing.T) { test(newShop(t), oncehttp.Options{Scope: scope, Step: orderStep}, route) })
		}
	}
}

func (s *shop) sendAs(h http.Handler, route, key string) reply {
	return s.send(h, route, "42", "Idempotency-Key: "+key, "Account: 7", oldToken)
}

func TestAPausedStoreReplaysAndRefusesNewRequestsWithTheReason(t *testing.T) {
	inEachScope(t, func(s *shop, opts oncehttp.Options, route string) {
		s.wantFirst(s.sendAs(s.guard(opts, s.charge), route, "k"), "ch_1")
		s.store = restored.From(s, s.store)
		h := s.guard(opts, s.charge)
		s.wantReplay(s.sendAs(h, route, "k"), "ch_1")
		if strings.Contains(route, "/orders/") { // A fresh key gets a copy, and under a credential a reservation too.
			s.wantReplay(s.sendAs(h, route, "fresh"), "ch_1")
		}
		got := s.sendAs(h, route+"-again", "new")
		if p := s.wantRefusal(got, 503, "paused"); !strings.Contains(p.Detail, "onceward resume") || got.header.Get("Retry-After") == "" {
			s.Errorf("got %v", got)
		}
		s.wantEffects(1)

		restored.Resume(s, s.store)
		s.wantFirst(s.sendAs(h, route+"-again", "new"), "ch_2")
	})
}

func TestAReopenedKeyRunsAgain(t *testing.T) {
	inEachScope(t, func(s *shop, opts oncehttp.Options, route string) {
		s.sendAs(s.guard(opts, s.answering(http.StatusPaymentRequired)), route, "k")
		h := s.guard(opts, s.charge)
		for _, want := range []string{"ch_2", "ch_3"} { // The first record is of a failure, and the second of a success.
			page, _ := s.store.List(s.Context(), api.List{Namespace: "http"})
			for _, r := range page.Records {
				if strings.HasSuffix(r.Key, "/k") {
					_, _ = s.store.Reopen(s.Context(), api.Reopen{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Note: "it did not run"})
				}
			}
			s.wantFirst(s.sendAs(h, route, "k"), want)
			s.wantReplay(s.sendAs(h, route, "k"), want)
		}
	})
}

func TestARedactedScopeIsToldThatItIsDone(t *testing.T) {
	for header, scope := range map[string]string{"Account": "account: 7", "Authorization": oldToken} {
		s := newShop(t)
		h := s.guard(oncehttp.Options{Scope: oncehttp.ScopeHeaders(header), Step: orderStep}, s.charge)
		stranger := func() reply { return s.send(h, "POST /charge", "", keyed, header+": 8") }
		s.wantFirst(stranger(), "ch_1")
		s.wantFirst(s.sendAs(h, "POST /orders/7/pay", "k"), "ch_2")
		s.wantReplay(s.sendAs(h, "POST /orders/7/pay", "copy"), "ch_2")
		if _, err := s.store.RedactMany(t.Context(), api.RedactMany{Namespace: "http", Scope: scope}); err != nil {
			t.Fatal(err)
		}
		for _, key := range []string{"k", "copy", "fresh", "fresh"} {
			s.wantRefusal(s.sendAs(h, "POST /orders/7/pay", key), 410, "not_kept")
		}
		s.wantReplay(stranger(), "ch_1")
		s.wantEffects(2)
	}
}

func TestALimitRefusesNewRequestsWithTheReason(t *testing.T) {
	inEachScope(t, func(s *shop, opts oncehttp.Options, route string) {
		h := s.guard(opts, s.charge)
		s.wantFirst(s.sendAs(h, route, "k"), "ch_1")
		if _, err := s.store.Admin().SetPolicy(s.Context(), api.SetPolicy{Namespace: "http", MaxBytes: new(int64(1))}); err != nil {
			s.Fatal(err)
		}
		s.wantReplay(s.sendAs(h, route, "k"), "ch_1")
		s.wantRefusal(s.sendAs(h, route+"-again", "new"), 503, "over_limit")
		s.wantEffects(1)
	})
}
