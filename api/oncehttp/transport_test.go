package oncehttp_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api/oncehttp"
)

// script is a fake transport. It answers each send with its next turn, and records what it was
// sent.
type script struct {
	turns        []turn
	keys, bodies []string
}

type turn func(*http.Request) (*http.Response, error)

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	s.keys, s.bodies = append(s.keys, r.Header.Get("Idempotency-Key")), append(s.bodies, string(body))
	return s.turns[min(len(s.keys), len(s.turns))-1](r)
}

func answers(status int, header ...string) turn {
	return func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: request(r.Context(), "GET /", "", header...).Header, Body: http.NoBody}, nil
	}
}

func breaks(*http.Request) (*http.Response, error) { return nil, io.EOF }

func breaksInTheBody(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}, nil
}

func hangs(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// post sends a body that can be read only once.
func (s *script) post(ctx context.Context, via oncehttp.Transport, body string) (reply, error) {
	via.Base = s
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://shop.test/charge", struct{ io.Reader }{strings.NewReader(body)})
	return read((&http.Client{Transport: &via}).Do(r))
}

func TestTheTransportKeepsOneKeyAcrossItsRetries(t *testing.T) {
	for name, c := range map[string]struct {
		turns  []turn
		sends  int
		status int
		least  time.Duration
	}{
		"a lost reply":       {[]turn{breaks, breaksInTheBody, hangs, answers(201)}, 4, 201, time.Minute},
		"a busy server":      {[]turn{answers(429), answers(502), answers(503), answers(504), answers(201)}, 5, 201, 750 * time.Millisecond},
		"a running original": {[]turn{answers(409, "Retry-After: 30"), answers(201)}, 2, 201, 30 * time.Second},
		"a date":             {[]turn{answers(503, "Retry-After: Sat, 01 Jan 2000 00:00:20 GMT"), answers(201)}, 2, 201, 20 * time.Second},
		"a redirect":         {[]turn{answers(307, "Location: /v2"), breaks, answers(201)}, 3, 201, 0},
		"no end":             {[]turn{answers(503)}, 5, 503, 0},
		"a long wait":        {[]turn{answers(503, "Retry-After: 3600")}, 1, 503, 0},
		"a conflict":         {[]turn{answers(409)}, 1, 409, 0},
		"a failure":          {[]turn{answers(500)}, 1, 500, 0},
		"a replay":           {[]turn{answers(503, "Idempotent-Replayed: true")}, 1, 503, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, began := &script{turns: c.turns}, time.Now()
				r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://shop.test/charge", strings.NewReader("42"))
				got, err := read((&http.Client{Transport: &oncehttp.Transport{Base: s, TryTimeout: time.Minute}}).Do(r))
				if err != nil || got.status != c.status || len(s.keys) != c.sends || time.Since(began) < c.least {
					t.Fatalf("got %v, %v, after %d sends and %s", got, err, len(s.keys), time.Since(began))
				}
				for i, key := range s.keys {
					if key != s.keys[0] || !strings.HasPrefix(key, `"`) || s.bodies[i] != "42" {
						t.Errorf("it sent the keys %q with the bodies %q", s.keys, s.bodies)
					}
				}
				if len(r.Header) != 0 {
					t.Errorf("the caller's request was changed: %v", r.Header)
				}
			})
		})
	}
}

func TestTheTransportGivesEachRequestItsOwnKey(t *testing.T) {
	s := &script{turns: []turn{answers(201)}}
	client := &http.Client{Transport: &oncehttp.Transport{Base: s}}
	for _, c := range [][2]string{{"POST", ""}, {"POST", ""}, {"PATCH", "mine"}, {"GET", ""}} {
		r, _ := http.NewRequestWithContext(t.Context(), c[0], "http://shop.test/charge", nil)
		if c[0] != "GET" {
			r.Header.Set("Idempotency-Key", c[1])
		}
		if _, err := read(client.Do(r)); err != nil {
			t.Fatal(err)
		}
	}
	if k := s.keys; k[0] == "" || k[0] == k[1] || k[2] != "mine" || k[3] != "" {
		t.Errorf("it sent %q", k)
	}
}

func TestTheTransportsErrorNamesTheKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{turns: []turn{breaks, hangs}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := s.post(ctx, oncehttp.Transport{}, "42")
		failure, ok := errors.AsType[*oncehttp.SendError](err)
		outer, _ := errors.AsType[*url.Error](err)
		if !ok || failure.Key != s.keys[0] || !outer.Timeout() || len(s.keys) != 2 || s.bodies[1] != "42" {
			t.Errorf("got %v after sending %q", err, s.bodies)
		}
	})
}

func TestABodyThatCannotBeRewoundIsSentWholeAndOnce(t *testing.T) {
	s, body := &script{turns: []turn{breaks}}, strings.Repeat("x", oncehttp.DefaultMaxRequestBytes+10)
	if _, err := s.post(t.Context(), oncehttp.Transport{}, body); !errors.Is(err, io.EOF) || len(s.bodies) != 1 || s.bodies[0] != body {
		t.Errorf("got %v after %d sends", err, len(s.bodies))
	}
}

// losingReplies serves each request in full, and cuts the connection in place of
// the first n replies.
func losingReplies(n int64, next http.Handler) http.Handler {
	var served atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if served.Add(1) > n {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
}

func TestAHundredDuplicatesWithLostRepliesMakeOneEffect(t *testing.T) {
	s := newShop(t)
	server := httptest.NewServer(losingReplies(150, s.guard(oncehttp.Options{Wait: time.Minute}, s.charge)))
	defer server.Close()
	client := &http.Client{Transport: &oncehttp.Transport{Base: server.Client().Transport, Retries: 150, Backoff: time.Microsecond}}
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader("42"))
			r.Header.Set("Idempotency-Key", "k")
			if got, err := read(client.Do(r)); err != nil || got.body != "ch_1" {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	callers.Wait()
	s.wantEffects(1)
}
