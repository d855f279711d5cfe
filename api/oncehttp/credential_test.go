package oncehttp_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

// orderStep makes a step of each path under /orders.
func orderStep(r *http.Request) (string, error) {
	if strings.HasPrefix(r.URL.Path, "/orders/") {
		return r.URL.Path, nil
	}
	return "", nil
}

const oldToken, newToken = "Authorization: Bearer old", "Authorization: Bearer new"

func TestARefreshedCredentialRunsNothingAndLearnsNothing(t *testing.T) {
	bareToken := func(r *http.Request) (string, error) {
		return "user " + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), nil
	}
	hashed := func(r *http.Request) (string, error) {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(r.Header.Get("Authorization")))), nil
	}
	oneCookie := func(r *http.Request) (string, error) { return r.CookiesNamed("sid")[0].Value, nil }
	wholeHeader := func(r *http.Request) (string, error) { return r.Header.Get("Authorization"), nil }
	for name, c := range map[string]struct {
		scope  oncehttp.Scope
		header string // The version of the credential follows it.
	}{
		"bearer":       {oncehttp.ScopeHeaders("authorization"), "Authorization: Bearer "},
		"with account": {oncehttp.ScopeHeaders("Account", "Authorization"), "Authorization: Basic "},
		"API key":      {oncehttp.ScopeHeaders("X-Api-Key"), "X-Api-Key: "},
		"cookie":       {oncehttp.ScopeHeaders("Cookie"), "Cookie: theme=dark; session="},
		"by its value": {oncehttp.ScopeHeaders("X-Identity"), "X-Identity: eyJhbGci."},
		"whole header": {wholeHeader, "Authorization: Bearer "},
		"bare token":   {bareToken, "Authorization: Bearer "},
		"hashed":       {hashed, "Authorization: Bearer "},
		"one cookie":   {oneCookie, "Cookie: theme=dark; sid="},
		"versioned":    {oncehttp.ScopeHeaders("X-Access-Token-V2"), "X-Access-Token-V2: "},
		"auth code":    {oncehttp.ScopeHeaders("X-Auth-Code"), "X-Auth-Code: "},
	} {
		t.Run(name, func(t *testing.T) {
			s, refusals := newShop(t), map[string]bool{}
			for i, status := range []int{201, 402, 500} {
				h := s.guard(oncehttp.Options{Scope: c.scope, Step: orderStep}, s.answering(status))
				for _, route := range []string{"POST /charge", fmt.Sprintf("POST /orders/%d/pay", status)} {
					key := fmt.Sprint("Idempotency-Key: ", route, status)
					s.send(h, route, "42", key, "Account: 7", c.header+"old")
					for _, version := range []string{"new", "newer"} {
						got := s.send(h, route, "42", key, "Account: 7", c.header+version)
						s.wantRefusal(got, 409, "other_credential")
						refusals[fmt.Sprint(got)] = true
					}
					if got := s.send(h, route, "42", key, "Account: 7", c.header+"old"); got.replayed() != (status < 500) {
						t.Errorf("after a %d, the first credential gets %v", status, got)
					}
				}
				s.wantEffects(int64(2*i + 2))
			}
			if len(refusals) != 1 {
				t.Errorf("the refusals tell the first requests apart: %v", refusals)
			}
		})
	}
}

func TestAStepIsHeldAgainstEveryOtherCredential(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Scope: oncehttp.ScopeHeaders("Authorization"), Step: orderStep}, s.slowly(time.Second))
		first := s.start(h, request(s.Context(), "POST /orders/7/pay", "42", oldToken))
		s.wantRefusal(s.send(h, "POST /orders/7/pay", "42", newToken), 409, "other_credential")
		s.wantFirst(<-first, "ch_1")
		s.wantRefusal(s.send(h, "POST /orders/7/pay", "43", newToken, keyed), 409, "other_credential")
		s.wantRefusal(s.send(h, "POST /orders/7/pay", "43", oldToken), 409, "step_held")
		s.wantReplay(s.send(h, "POST /orders/7/pay", "42", oldToken, keyed), "ch_1")
		s.wantEffects(1)
	})
}

func TestAKeyThatWasAnsweredFromItsStepHasOneResult(t *testing.T) {
	inShop(t, func(s *shop) {
		opts := oncehttp.Options{Scope: oncehttp.ScopeHeaders("Authorization"), Step: orderStep}
		declining := s.guard(opts, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			w.WriteHeader(http.StatusPaymentRequired)
		})
		first, h := s.start(declining, request(s.Context(), "POST /orders/7/pay", "42", oldToken, "Idempotency-Key: k1")), s.guard(opts, s.charge)
		for range 2 {
			if got := s.send(h, "POST /orders/7/pay", "42", oldToken, "Idempotency-Key: k2"); got.status != 402 || !got.replayed() {
				s.Errorf("k2 got %v", got)
			}
		}
		<-first
		s.wantRefusal(s.send(h, "POST /orders/7/pay", "42", newToken, "Idempotency-Key: k2"), 409, "other_credential")
		s.wantFirst(s.send(h, "POST /orders/7/pay", "42", newToken, "Idempotency-Key: k3"), "ch_1")
	})
}

func TestOtherCredentialsStillRunWhatCannotBeARetry(t *testing.T) {
	s := newShop(t)
	opts := oncehttp.Options{Scope: oncehttp.ScopeHeaders("Authorization"), Step: orderStep}
	h := s.guard(opts, s.charge)
	s.wantFirst(s.send(h, "POST /charge", "42", keyed, oldToken), "ch_1")
	s.wantFirst(s.send(h, "POST /charge", "43", keyed, newToken), "ch_2")
	s.wantRefusal(s.send(h, "POST /charge", "44", keyed, oldToken), 422, "mismatch")

	expired := s.guard(opts, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	for i, route := range []string{"POST /refund", "POST /orders/7/pay"} {
		s.send(expired, route, "42", "Idempotency-Key: "+route, oldToken)
		s.wantFirst(s.send(h, route, "42", "Idempotency-Key: "+route, newToken), fmt.Sprint("ch_", 3+i))
	}
}

func TestScopesThatNameAnAccountStayIndependent(t *testing.T) {
	fromToken := func(r *http.Request) (string, error) {
		return "acct_" + r.Header.Get("Authorization")[len("Bearer "):], nil
	}
	for _, scope := range []oncehttp.Scope{oncehttp.ScopeHeaders("X-Account-Id"), oncehttp.ScopeHeaders("X-Auth-Request-User"), fromToken} {
		s := newShop(t)
		h := s.guard(oncehttp.Options{Scope: scope, Step: orderStep}, s.charge)
		for i, user := range []string{"alice", "bob"} {
			got := s.send(h, "POST /orders/7/pay", "42", keyed, "X-Account-Id: "+user, "X-Auth-Request-User: "+user, "Authorization: Bearer "+user)
			s.wantFirst(got, fmt.Sprint("ch_", i+1))
		}
	}
}

func TestAnotherPortOfAHostThatIsTheScopeRunsNothing(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{Scope: oncehttp.ScopeHeaders("Host")}, s.charge)
	s.wantFirst(s.send(h, "POST http://acme.example/charge", "", keyed), "ch_1")
	s.wantRefusal(s.send(h, "POST http://acme.example:81/charge", "", keyed), 409, "other_credential")
	s.wantFirst(s.send(h, "POST http://globex.example/charge", "", keyed), "ch_2")
}

func TestARedirectIsReplayedOnlyToTheSameCredentialsAndCookies(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
		s.effects.Add(1)
		http.Redirect(w, r, "/login", http.StatusFound)
	})
	for range 2 {
		if got := s.send(h, "POST /charge", "", keyed, "Cookie: session=guest"); got.status != http.StatusFound {
			t.Errorf("got %v", got)
		}
	}
	for _, header := range [][]string{{keyed}, {keyed, "Cookie: session=alice"}, {keyed, "Cookie: session=guest", newToken}} {
		got := s.send(h, "POST /charge", "", header...)
		if s.wantRefusal(got, 409, "other_credential"); got.header["Location"] != nil {
			t.Errorf("got %v", got)
		}
	}
	s.wantEffects(1)
}

func TestNoLogOrNoteHasASecret(t *testing.T) {
	s := newShop(t)
	var log bytes.Buffer
	opts := oncehttp.Options{Scope: oncehttp.ScopeHeaders("Authorization"), Logger: slog.New(slog.NewTextHandler(&log, nil))}
	s.send(s.guard(opts, s.answering(500)), "POST /v1/users/7/reset/s3cret?code=s3cret", "", keyed, "Authorization: Basic czNjcmV0")
	if regexp.MustCompile(`s3cret|reset|[0-9a-f]{32}`).Match(log.Bytes()) || !strings.Contains(log.String(), "key=k token=") {
		t.Errorf("the log is %s", &log)
	}
	page, err := s.store.List(t.Context(), api.List{Namespace: "http"})
	if err != nil || !strings.HasPrefix(page.Records[0].Note, "POST /v1/users/7/reset/*, ") {
		t.Errorf("got %+v, %v", page, err)
	}
}
