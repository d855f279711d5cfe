package oncemcp_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncemcp"
	"github.com/onceward/onceward/internal/testing/restored"
)

func TestAPausedStoreReplaysAndRefusesNewCallsWithTheReason(t *testing.T) {
	for _, opts := range []oncemcp.Options{{}, byOrder} {
		for _, key := range []string{"a", "fresh"} {
			inShop(t, func(s *shop) {
				s.connect(opts).loseAnswer()
				s.store = restored.From(s, s.store)
				c := s.connect(opts)
				s.wantCharge(c.call("pay", order7(key)), 1, true)
				s.wantText(c.call(oncemcp.StatusTool, order7(key)), `{"charge":1}`)
				s.wantRefusal(c.call("refund", order7("new")), "paused", "onceward resume")
				s.wantEffects(1)

				restored.Resume(s, s.store)
				s.wantCharge(c.call("pay", order7(key)), 1, true)
				s.wantCharge(c.call("refund", order7("new")), 2, false)
			})
		}
	}
}

func TestAPausedStoreReplaysALostFailureThatFreedItsStep(t *testing.T) {
	for _, key := range []string{"", "fresh"} {
		inShop(t, func(s *shop) {
			s.after = func(context.Context) error { return once.Final(errors.New("declined")) }
			s.connect(byOrder).loseAnswer()
			s.store = restored.From(s, s.store)
			c := s.connect(byOrder)
			s.wantError(c.call("pay", order7(key)), "declined")
			if restored.Resume(s, s.store); key != "" {
				s.wantError(c.call("pay", order7(key)), "declined")
			}
			s.wantEffects(1)
		})
	}
}

func TestACallThatWaitsForInputGoesOnAfterAPause(t *testing.T) {
	inShop(t, func(s *shop) {
		s.actsThenAsks()
		s.join(s.serve(oncemcp.Options{}), current, byHand).call("pay", order7("k"))
		s.store = restored.From(s, s.store)
		c := s.join(s.serve(oncemcp.Options{}), current, byHand)
		s.wantError(c.continues("k", "half"))
		s.wantEffects(1)
		restored.Resume(s, s.store)
		s.wantCharge(c.continues("k", "half"), 2, false)
	})
}

func (s *shop) reopen(key string) {
	s.Helper()
	answer, err := s.store.Reopen(s.Context(), api.Reopen{Namespace: "mcp", Key: key, Token: s.record(key).Token, Note: "it did not run"})
	if answer.Outcome != api.OK {
		s.Fatal(answer.Outcome, err)
	}
}

func TestAReopenedKeyRunsAgain(t *testing.T) {
	for _, opts := range []oncemcp.Options{{}, byOrder} {
		inShop(t, func(s *shop) {
			c := s.connect(opts)
			c.loseAnswer()
			for charge := 2; charge <= 3; charge++ { // The first answer was lost, and the second delivered.
				s.reopen("a")
				s.wantCharge(c.call("pay", order7("a")), charge, false)
				synctest.Wait()
			}
		})
	}
}

func TestACopyInTheOutboxDoesNotAnswerForAReopenedKey(t *testing.T) {
	for _, key := range []string{"a", "fresh"} {
		inShop(t, func(s *shop) {
			c := s.connect(oncemcp.Options{})
			c.loseAnswer()
			s.loseAnswers().timeOut("b")
			s.reopen("a")
			s.wantCharge(c.call("pay", order7(key)), 2, false)
		})
	}
}

func TestAReopenedCopyGetsTheAnswerOfItsOriginalAgain(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{})
		c.loseAnswer()
		s.loseAnswers().timeOut("b")
		s.reopen("b")
		s.wantCharge(c.call("pay", order7("b")), 1, true)
	})
}

func TestACopyInTheOutboxAnswersForAKeyThatHasOnlyExpired(t *testing.T) {
	inShop(t, func(s *shop) {
		c := s.connect(oncemcp.Options{TTL: time.Hour})
		c.loseAnswer()
		s.loseAnswers().timeOut("b")
		time.Sleep(2 * time.Hour)
		s.wantCharge(c.call("pay", order7("a")), 1, true)
	})
}

func TestARedactedCallIsDoneUnderAnyKey(t *testing.T) {
	for _, opts := range []oncemcp.Options{{}, byOrder} {
		inShop(t, func(s *shop) {
			s.connect(opts).loseAnswer()
			for _, r := range s.list("") {
				if _, err := s.store.Redact(s.Context(), api.Redact{Namespace: r.Namespace, Key: r.Key}); err != nil {
					s.Fatal(err)
				}
			}
			c := s.connect(opts)
			for _, key := range []string{"fresh", "fresh", "a"} {
				s.wantText(c.call("pay", order7(key)), "result not kept")
			}
			s.wantEffects(1)
		})
	}
}

func TestACallCountsOnceAgainstEachLimit(t *testing.T) {
	inShop(t, func(s *shop) {
		policy := api.SetPolicy{Namespace: "mcp", Rate: new(int64(1)), MaxOpen: new(int64(1)), MaxTTL: new(api.DefaultTTL)}
		if _, err := s.store.Admin().SetPolicy(s.Context(), policy); err != nil {
			s.Fatal(err)
		}
		c := s.connect(oncemcp.Options{})
		s.wantCharge(c.call("pay", order7("a")), 1, false)
		s.wantRefusal(c.call("refund", order7("b")), "over_limit")
		time.Sleep(time.Second)
		s.wantCharge(c.call("refund", order7("b")), 2, false)
	})
}

func TestARedactionReachesTheAnswerThatAFreshKeyWasGiven(t *testing.T) {
	for _, opts := range []oncemcp.Options{{}, byOrder} {
		for _, named := range []string{"a", "fresh"} {
			inShop(t, func(s *shop) {
				s.connect(opts).loseAnswer()
				c := s.connect(opts)
				s.wantCharge(c.call("pay", order7("fresh")), 1, true)
				for _, r := range s.list(api.StateCommitted) {
					if !strings.HasSuffix(r.Key, "/"+named) && r.Key != named {
						continue
					}
					if _, err := s.store.Redact(s.Context(), api.Redact{Namespace: r.Namespace, Key: r.Key}); err != nil {
						s.Fatal(err)
					}
				}
				for _, key := range []string{"a", "fresh"} {
					s.wantText(c.call("pay", order7(key)), "result not kept")
				}
				s.wantEffects(1)
			})
		}
	}
}
