package oncehttp_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

// answeringWith has an effect, and answers with status and lines of the header.
func (s *shop) answeringWith(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, line := range header {
			name, value, _ := strings.Cut(line, ": ")
			w.Header().Add(name, value)
		}
		s.answering(status)(w, r)
	}
}

func TestAKeyIsReleasedOnlyIfTheResponseAsksToBeSentAgain(t *testing.T) {
	const kept, released, doubted = api.StateCommitted, api.StateReleased, api.StateInDoubt
	s := newShop(t)
	for i, c := range []struct {
		status        int
		header        string
		alone, onStep api.State
	}{
		{401, "", released, released},
		{425, "", released, released},
		{403, "", kept, doubted},
		{409, "", kept, doubted},
		{429, "", kept, doubted},
		{409, "Onceward-Verdict: final", kept, kept},
		{409, "Retry-After: 1", released, released},
		{413, "Retry-After: 1", released, released},
		{409, "Stripe-Should-Retry: true", released, released},
		{429, "Stripe-Should-Retry: false", kept, doubted},
		{429, "X-RateLimit-Reset: 9", released, released},
		{403, "X-RateLimit-Remaining: 0", released, released},
		{403, `RateLimit: "default";r=0;t=9`, released, released},
		{403, "X-RateLimit-Reset: 9", released, released},
		{403, "X-RateLimit-Remaining: 4999", kept, doubted},
		{402, "X-RateLimit-Remaining: 0", kept, kept},
		{408, "Retry-After: 1", doubted, doubted},
		{503, "Retry-After: 1", doubted, doubted},
		{307, "Location: /receipt", kept, kept},
		{308, "Location: PATH", kept, kept},
		{302, "Location: /accounts/login/?next=PATH", kept, doubted},
	} {
		for path, want := range map[string]api.State{"/charge": c.alone, fmt.Sprint("/orders/", i): c.onStep} {
			header, key := strings.Replace(cmp.Or(c.header, "Server: shop"), "PATH", path, 1), fmt.Sprint(i, path)
			got := s.send(s.guard(oncehttp.Options{Step: orderStep}, s.answeringWith(c.status, header)), "POST "+path, "", "Idempotency-Key: "+key)
			if state := s.record(key).State; state != want || got.status != c.status {
				t.Errorf("%d with %q at %s: the caller got %d, and the key is %s", c.status, c.header, path, got.status, state)
			}
		}
	}
}

func TestOnlyTheHandlersOwnHeadersAskForARetry(t *testing.T) {
	s := newShop(t)
	guarded := s.guard(oncehttp.Options{}, s.answering(http.StatusTooManyRequests))
	for range 2 {
		s.post(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("RateLimit-Remaining", "0")
			guarded.ServeHTTP(w, r)
		}))
	}
	s.wantEffects(1)
}

func TestAPolicyThatDiffersFromTheDefaultIsObeyedWhateverTheHeaders(t *testing.T) {
	s := newShop(t)
	for verdict, want := range map[oncehttp.Verdict]api.State{
		oncehttp.Final: api.StateCommitted, oncehttp.InDoubt: api.StateInDoubt, oncehttp.DefaultPolicy(409): api.StateReleased,
	} {
		opts := oncehttp.Options{Step: orderStep, Policy: func(int) oncehttp.Verdict { return verdict }}
		s.send(s.guard(opts, s.answeringWith(409, "Retry-After: 1")), "POST /orders/"+string(verdict), "", "Idempotency-Key: "+string(verdict))
		if state := s.record(string(verdict)).State; state != want {
			t.Errorf("under %s the key is %s", verdict, state)
		}
	}
}

func TestOnlyARedirectThatChangesSlashesCanBeFollowedUnderItsKey(t *testing.T) {
	for _, scope := range []oncehttp.Scope{oncehttp.SingleTenant, oncehttp.ScopeHeaders("Authorization")} {
		s := newShop(t)
		for i, c := range []struct {
			status     int
			location   string
			followable bool
		}{
			{307, "PATH/", true}, {308, "https://example.com:8443PATH/", true},
			{307, "https://bank.examplePATH/", false}, {307, "PATH/?paid=1", false}, {303, "PATH/", false},
		} {
			for _, path := range []string{"/charge", fmt.Sprint("/orders/", i)} {
				s.effects.Store(0)
				opts, key := oncehttp.Options{Scope: scope}, fmt.Sprint("Idempotency-Key: ", i, path)
				opts.Step = func(r *http.Request) (string, error) {
					step, err := orderStep(r)
					return strings.TrimSuffix(step, "/"), err
				}
				// The handler acts before it redirects, so a retry must not reach it.
				redirecting := s.guard(opts, s.answeringWith(c.status, "Location: "+strings.Replace(c.location, "PATH", path, 1)))
				s.send(redirecting, "POST "+path, "", key, oldToken)
				s.send(redirecting, "POST "+path, "", key, oldToken)
				s.wantEffects(1)
				followed := s.send(s.guard(opts, s.charge), "POST "+path+"/", "", key, oldToken)
				if c.followable {
					s.wantFirst(followed, "ch_2")
					s.wantReplay(s.send(s.guard(opts, s.charge), "POST "+path+"/", "", key, oldToken), "ch_2")
				} else {
					s.wantEffects(1)
				}
			}
		}
	}
}

func TestAHandlerThatActsAndThenChangesSlashesActsOnceOnAStep(t *testing.T) {
	for _, scope := range []oncehttp.Scope{oncehttp.SingleTenant, oncehttp.ScopeHeaders("Authorization")} {
		s := newShop(t)
		opts := oncehttp.Options{Scope: scope, Step: func(*http.Request) (string, error) { return "pay", nil }}
		redirecting := s.guard(opts, s.answeringWith(http.StatusPermanentRedirect, "Location: /pay/"))
		for _, header := range [][]string{{oldToken}, {oldToken}, {oldToken, keyed}, {newToken, "Idempotency-Key: fresh"}} {
			if got := s.send(redirecting, "POST /pay", "42", header...); got.status != http.StatusPermanentRedirect || got.header.Get("Location") != "/pay/" {
				t.Errorf("%v got %v", header, got)
			}
		}
		s.wantEffects(1)
		s.wantFirst(s.send(s.guard(opts, s.charge), "POST /pay/", "42", oldToken, keyed), "ch_2")
		s.wantReplay(s.send(redirecting, "POST /pay", "42", oldToken), "ch_2")
	}
}

func TestOnePostThroughTheTransportMakesOneEffect(t *testing.T) {
	for name, handler := range map[string]func(s *shop) http.HandlerFunc{
		"a bare 429": func(s *shop) http.HandlerFunc { return s.answering(http.StatusTooManyRequests) },
		"a 307":      func(s *shop) http.HandlerFunc { return s.answeringWith(307, "Location: /receipt") },
		"a slash": func(s *shop) http.HandlerFunc {
			mux := http.NewServeMux()
			mux.HandleFunc("/charge/", s.charge)
			return mux.ServeHTTP
		},
	} {
		s := newShop(t)
		server := httptest.NewServer(s.guard(oncehttp.Options{}, handler(s)))
		client := &http.Client{Transport: &oncehttp.Transport{Base: server.Client().Transport}}
		if _, err := read(client.Post(server.URL+"/charge", "text/plain", strings.NewReader("42"))); err != nil || s.effects.Load() != 1 {
			t.Errorf("%s: there were %d effects, and %v", name, s.effects.Load(), err)
		}
		server.Close()
	}
}
