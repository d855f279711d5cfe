package oncehttp_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/testing/testkit"
)

const (
	benchRequest  = `{"amount":4200,"currency":"eur","customer":"cus_9s6XKzkNRiz8i3","description":"Order 7","metadata":{"order":"7","cart":"c_81"},"capture":true}`
	benchResponse = `{"id":"ch_3MmlLrLkdIwHu7ix0snN0B15","object":"charge","amount":4200,"currency":"eur","customer":"cus_9s6XKzkNRiz8i3","paid":true,"status":"succeeded"}`
)

func benchHandler(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, benchResponse)
}

// twoWrites is the least that a guard could do: a claim and a commit, of the same
// sizes as a guard's.
func twoWrites(s *shop) http.Handler {
	scope, fingerprint := strings.Repeat("s", 33), strings.Repeat("f", 46)
	result := []byte(`{"onceward":1,"value":{"http_status":200,"header":{"Content-Type":["application/json"]},"body":` + strconv.Quote(benchResponse) + `}}`)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		claim := api.Claim{Namespace: "http", Key: scope + key, Fingerprint: fingerprint, Note: `POST /charges, Idempotency-Key "` + key + `"`}
		answer, err := s.store.Claim(context.Background(), claim)
		if err == nil && answer.Outcome == api.Claimed {
			benchHandler(w, r)
			answer, err = s.store.Commit(context.Background(), api.Commit{Namespace: "http", Key: claim.Key, Token: answer.Record.Token, Result: result})
		}
		if err != nil || answer.Outcome != api.OK {
			s.Errorf("%s, %v", answer.Outcome, err)
		}
	})
}

// grantAll stands in for a store that costs nothing, so that all that is left to
// measure is the guard.
func grantAll(ops []api.Op, _ func() ([]api.Result, error)) ([]api.Result, error) {
	answer := api.Answer{Outcome: api.OK}
	if claim, ok := ops[0].(api.Claim); ok {
		answer = api.Answer{Outcome: api.Claimed, Record: api.Record{Namespace: claim.Namespace, Key: claim.Key, Token: 1}}
	}
	return []api.Result{{Answer: answer}}, nil
}

// BenchmarkOverhead serves a first request under a new key, with no network. The
// overhead is the difference between "guard" and "two-writes".
func BenchmarkOverhead(b *testing.B) {
	for _, setUp := range []struct {
		store   string
		callers int
	}{{"none", 1}, {"embedded", 1}, {"embedded", 256}} {
		for _, kind := range []string{"two-writes", "guard"} {
			b.Run(fmt.Sprintf("store=%s/callers=%d/%s", setUp.store, setUp.callers, kind), func(b *testing.B) {
				s := newShop(b)
				if setUp.store == "none" {
					s.store = testkit.Intercept(s.store, grantAll)
				}
				h := twoWrites(s)
				if kind == "guard" {
					h = s.guard(oncehttp.Options{Scope: oncehttp.ScopeHeaders("Authorization")}, benchHandler)
				}
				load(b, h, setUp.callers)
			})
		}
	}
}

func load(b *testing.B, h http.Handler, callers int) {
	template := request(b.Context(), "POST /charges", benchRequest, "Authorization: Bearer 4eC39HqLyjWDarjtT1zdp7dc", "Content-Type: application/json")
	var sent atomic.Int64
	var running sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range callers {
		running.Go(func() {
			for n := sent.Add(1); n <= int64(b.N); n = sent.Add(1) {
				r := template.Clone(b.Context())
				r.Body = io.NopCloser(strings.NewReader(benchRequest))
				r.Header.Set("Idempotency-Key", rand.Text())
				if got := serve(h, r); got.body != benchResponse || got.replayed() {
					b.Errorf("got %v", got)
					return
				}
			}
		})
	}
	running.Wait()
}
