package oncehttp_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// slowly charges after d, unless its context ends first.
func (s *shop) slowly(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			s.charge(w, r)
		case <-r.Context().Done():
		}
	}
}

func TestThePolicyDecidesWhatARetryGets(t *testing.T) {
	s := newShop(t)
	for status, want := range map[int]api.State{
		200: api.StateCommitted, 204: api.StateCommitted, 303: api.StateCommitted, 400: api.StateCommitted, 402: api.StateCommitted,
		307: api.StateCommitted, 403: api.StateCommitted, 429: api.StateCommitted, 401: api.StateReleased, 425: api.StateReleased,
		408: api.StateInDoubt, 500: api.StateInDoubt, 503: api.StateInDoubt, 504: api.StateInDoubt,
	} {
		s.effects.Store(0)
		h, key := s.guard(oncehttp.Options{}, s.answering(status)), fmt.Sprint(status)
		first, retry := s.send(h, "POST /charge", "", "Idempotency-Key: "+key), s.send(h, "POST /charge", "", "Idempotency-Key: "+key)
		if state := s.record(key).State; first.status != status || state != want {
			t.Errorf("%d: the first caller got %d, and the key is %s", status, first.status, state)
		}
		switch want {
		case api.StateCommitted:
			if s.wantEffects(1); retry.status != status || !retry.replayed() {
				t.Errorf("%d: the retry got %v", status, retry)
			}
		case api.StateReleased:
			s.wantEffects(2)
		default:
			s.wantRefusal(retry, 409, "in_doubt")
			s.wantEffects(1)
		}
	}
	if note := s.record("500").Note; note != "POST /charge, Idempotency-Key \"500\"\nin doubt: the response was 500 Internal Server Error" {
		t.Errorf("the note is %q", note)
	}
}

func TestThePolicyCanBeChangedAndOverridden(t *testing.T) {
	s := newShop(t)
	for name, c := range map[string]struct {
		policy   oncehttp.Verdict
		reported []string
		want     api.State
	}{
		"changed":       {oncehttp.NotRun, nil, api.StateReleased},
		"unknown":       {"", nil, api.StateInDoubt},
		"overridden":    {oncehttp.NotRun, []string{"final"}, api.StateCommitted},
		"typed by hand": {oncehttp.Done, []string{" Not-Run"}, api.StateReleased},
		"misspelt":      {oncehttp.NotRun, []string{"notrun"}, api.StateInDoubt},
		"contradictory": {oncehttp.NotRun, []string{"done", "not_run"}, api.StateInDoubt},
	} {
		h := s.guard(oncehttp.Options{Policy: func(int) oncehttp.Verdict { return c.policy }}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()[oncehttp.VerdictHeader] = c.reported
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		got := s.send(h, "POST /charge", "", "Idempotency-Key: "+name)
		if state := s.record(name).State; state != c.want || got.status != 503 || got.header[oncehttp.VerdictHeader] != nil {
			t.Errorf("%s: the key is %s, after %v", name, state, got)
		}
	}
}

func TestAFailureWithNoStatusIsNotA200(t *testing.T) {
	s := newShop(t)
	for verdict, want := range map[oncehttp.Verdict]int{oncehttp.Done: 200, oncehttp.NotRun: 503, oncehttp.Final: 500, oncehttp.InDoubt: 500, "typo": 500} {
		h := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, _ *http.Request) { oncehttp.Report(w, verdict) })
		if got := s.send(h, "POST /hook", "", "Idempotency-Key: "+string(verdict)); got.status != want {
			t.Errorf("%s: got %d", verdict, got.status)
		}
	}
}

func TestAWebhookRunsAgainOnlyAfterACleanFailure(t *testing.T) {
	inShop(t, func(s *shop) {
		healthy := false
		h := s.guard(oncehttp.Options{KeyHeader: "webhook-id"}, func(w http.ResponseWriter, r *http.Request) {
			if time.Sleep(time.Minute); healthy {
				s.charge(w, r)
				return
			}
			oncehttp.Report(w, oncehttp.NotRun)
			w.WriteHeader(http.StatusInternalServerError)
		})
		delivery := func() *http.Request { return request(s.Context(), "POST /hook", "{}", "Webhook-Id: 1") }
		first := s.start(h, delivery())
		duplicate := serve(h, delivery())
		if s.wantRefusal(duplicate, 409, "in_progress"); duplicate.header.Get("Retry-After") != "1" || (<-first).status != 500 {
			s.Errorf("the duplicate got %v", duplicate)
		}
		healthy = true
		s.wantFirst(serve(h, delivery()), "ch_1")
		s.wantReplay(serve(h, delivery()), "ch_1")
	})
}

func TestWorkOutlivesItsCallerAndThreeLeases(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Lease: 3 * time.Second}, s.slowly(9*time.Second))
		impatient, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		first := s.start(h, request(impatient, "POST /charge", "", keyed))
		s.wantReplay(s.post(h), "ch_1")
		<-first
		s.wantEffects(1)
	})
}

func TestAHandlerThatIsCutOffIsInDoubt(t *testing.T) {
	inShop(t, func(s *shop) {
		silent := s.guard(oncehttp.Options{}, s.slowly(time.Hour))
		s.wantRefusal(s.post(silent), 409, "in_doubt")

		for status, want := range map[int]api.State{200: api.StateCommitted, 400: api.StateInDoubt, 429: api.StateInDoubt} {
			s.send(s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
				<-r.Context().Done()
				w.WriteHeader(status)
			}), "POST /charge", "", fmt.Sprint("Idempotency-Key: ", status))
			if state := s.record(fmt.Sprint(status)).State; state != want {
				s.Errorf("after a late %d the key is %s", status, state)
			}
		}
	})
}

func TestAPanicOrAShortBodyIsInDoubt(t *testing.T) {
	s := newShop(t)
	func() {
		defer func() {
			if p := recover(); p != "boom" {
				t.Errorf("the panic is %v", p)
			}
		}()
		s.post(s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) { s.charge(w, r); panic("boom") }))
	}()
	s.wantRefusal(s.post(s.guard(oncehttp.Options{}, s.charge)), 409, "in_doubt")

	short := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "100")
		s.charge(w, r)
	})
	s.send(short, "POST /charge", "", "Idempotency-Key: short")
	s.wantRefusal(s.send(short, "POST /charge", "", "Idempotency-Key: short"), 409, "in_doubt")
	s.wantEffects(2)
}

func TestAStepRunsOnceWhateverTheKey(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Step: pathStep, Wait: -1}, s.slowly(time.Second))
		first := s.start(h, request(s.Context(), "POST /orders/7/pay", "42", keyed))
		if p := s.wantRefusal(s.send(h, "POST /orders/7/pay", "42", "Idempotency-Key: fresh"), 409, "step_held"); p.Key != "k" {
			s.Errorf("the refusal names the key %q", p.Key)
		}
		s.wantRefusal(s.send(h, "POST /orders/7/pay", "42"), 409, "in_progress")
		s.wantFirst(<-first, "ch_1")
		s.wantReplay(s.send(h, "POST /orders/7/pay", "42", "Idempotency-Key: fresh"), "ch_1")
		s.wantReplay(s.send(h, "POST /orders/7/pay", "42"), "ch_1")
		s.wantRefusal(s.send(h, "POST /orders/7/pay", "43", "Idempotency-Key: fresher"), 409, "step_held")
		s.wantFirst(s.send(h, "POST /orders/8/pay", "42"), "ch_2")

		declining := s.guard(oncehttp.Options{Step: pathStep}, s.answering(http.StatusPaymentRequired))
		s.send(declining, "POST /orders/9/pay", "visa", "Idempotency-Key: visa")
		s.wantFirst(s.send(h, "POST /orders/9/pay", "amex", "Idempotency-Key: amex"), "ch_4")
	})
}

func TestAReconcilerAnswersForAKeyInDoubt(t *testing.T) {
	inShop(t, func(s *shop) {
		var find http.HandlerFunc
		opts := oncehttp.Options{Settle: time.Minute, Reconcile: func(w http.ResponseWriter, r *http.Request, _ api.Record) { find(w, r) }}
		h := s.guard(opts, s.charge)
		noTrace := func(w http.ResponseWriter, _ *http.Request) { oncehttp.Report(w, oncehttp.NotRun) }

		s.post(s.guard(opts, s.answering(http.StatusGatewayTimeout)))
		find = noTrace
		s.wantRefusal(s.post(h), 409, "in_doubt")
		time.Sleep(opts.Settle)
		for _, status := range []int{0, 307, 404, 429, 500} {
			find = func(w http.ResponseWriter, _ *http.Request) {
				if status != 0 {
					w.WriteHeader(status)
				}
			}
			s.wantRefusal(s.post(h), 409, "in_doubt")
		}
		s.wantEffects(1)
		find = noTrace
		s.wantFirst(s.post(h), "ch_2")

		s.send(s.guard(opts, s.answering(http.StatusGatewayTimeout)), "POST /charge", "", "Idempotency-Key: ran")
		find = func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "ch_3") }
		s.wantReplay(s.send(h, "POST /charge", "", "Idempotency-Key: ran"), "ch_3")
		find = nil
		s.wantReplay(s.send(h, "POST /charge", "", "Idempotency-Key: ran"), "ch_3")
		s.wantEffects(3)
	})
}

func TestAnUnreachableStoreRunsNothing(t *testing.T) {
	s := newShop(t)
	s.store = testkit.Dial(t, 50*time.Millisecond, testkit.Addresses(t, 1)...)
	var log bytes.Buffer
	got := s.post(s.guard(oncehttp.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}, s.charge))
	if s.wantRefusal(got, 503, "unavailable"); strings.Contains(got.body, "127.0.0.1") || !strings.Contains(log.String(), "127.0.0.1") {
		t.Errorf("the caller is told %s, and the log %s", got.body, &log)
	}
	s.wantEffects(0)
}

func TestAResponseThatIsNotRecordedIsSentWithAWarning(t *testing.T) {
	inShop(t, func(s *shop) {
		fenced := s.post(s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
			grant, _ := once.GrantFrom(r.Context())
			_, _ = s.store.Seal(r.Context(), api.Seal{Namespace: grant.Namespace, Key: grant.Key, Token: grant.Token})
			s.charge(w, r)
		}))
		s.wantRefusal(s.post(s.guard(oncehttp.Options{}, s.charge)), 410, "sealed")

		s.store = testkit.Intercept(s.store, func(_ []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			if s.effects.Load() == 2 {
				return nil, fault.Unavailable("no quorum")
			}
			return send()
		})
		unrecorded := s.send(s.guard(oncehttp.Options{}, s.charge), "POST /charge", "", "Idempotency-Key: 2")
		s.wantFirst(fenced, "ch_1")
		s.wantFirst(unrecorded, "ch_2")
		if fenced.header.Get("Onceward-Warning") != "fenced" || unrecorded.header.Get("Onceward-Warning") != "unrecorded" {
			s.Errorf("got %v and %v", fenced, unrecorded)
		}
	})
}

func TestStripesDialectSaysWhatToRetry(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Dialect: oncehttp.Stripe}, s.slowly(time.Minute))
		first := s.start(h, request(s.Context(), "POST /charge", "", keyed))
		running, other := s.post(h), s.send(h, "POST /refund", "", keyed)
		if p := s.wantRefusal(running, 429, "in_progress"); p.Error.Code != "lock_timeout" || running.header.Get("Stripe-Should-Retry") != "true" {
			s.Errorf("while running: %v", running)
		}
		if p := s.wantRefusal(other, 400, "mismatch"); p.Error.Type != "idempotency_error" || other.header.Get("Stripe-Should-Retry") != "false" {
			s.Errorf("for another request: %v", other)
		}
		<-first
	})
}
