package oncehttp_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
)

// writing has an effect, and writes body in pieces.
func (s *shop) writing(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		s.effects.Add(1)
		w.WriteHeader(http.StatusCreated)
		if _, err := io.CopyBuffer(w, struct{ io.Reader }{strings.NewReader(body)}, make([]byte, 10_000)); err != nil {
			panic(err)
		}
	}
}

func TestAnyBodyUpToTheLimitIsReplayedExactly(t *testing.T) {
	s := newShop(t)
	for i, unit := range []string{"", "x", "\x00", "\xff", `"`, "<", "é", "\u2028x", "\x7f"} {
		size := 780_000 // In base64, that is nearly the store's limit.
		if unit == "x" || unit == "é" {
			size = api.MaxResultBytes - 1000
		}
		body := strings.Repeat(unit, size/max(len(unit), 1))
		h, key := s.guard(oncehttp.Options{}, s.writing(body)), fmt.Sprint("Idempotency-Key: ", i)
		s.wantFirst(s.send(h, "POST /charge", "", key), body)
		s.wantReplay(s.send(h, "POST /charge", "", key), body)
	}
}

func TestALongerBodyReachesOnlyTheFirstCaller(t *testing.T) {
	s := newShop(t)
	for i, size := range []int{api.MaxResultBytes - 10, api.MaxResultBytes + 1} {
		body := strings.Repeat("0123456789", size)[:size]
		h, key := s.guard(oncehttp.Options{}, s.writing(body)), fmt.Sprint("Idempotency-Key: ", i)
		s.wantFirst(s.send(h, "POST /charge", "", key), body)
		retry := s.send(h, "POST /charge", "", key)
		if p := s.wantRefusal(retry, 410, "not_kept"); p.OriginalStatus != 201 || !retry.replayed() || !strings.HasPrefix(p.Detail, "Done, result not kept") {
			t.Errorf("the retry got %v", retry)
		}
	}
	s.wantEffects(2)
}

type goneCaller struct{ http.ResponseWriter }

func (goneCaller) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func TestALongBodyIsDoneThoughItsCallerHasLeft(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, s.writing(strings.Repeat("x", 2*oncehttp.MaxResponseBytes)))
	h.ServeHTTP(goneCaller{httptest.NewRecorder()}, request(t.Context(), "POST /charge", "", keyed))
	s.wantRefusal(s.post(h), 410, "not_kept")
}

// stalledCaller reads nothing, so a write to it lasts until its deadline.
type stalledCaller struct {
	http.ResponseWriter
	deadline time.Time
}

func (c *stalledCaller) SetWriteDeadline(deadline time.Time) error { c.deadline = deadline; return nil }

func (c *stalledCaller) Write([]byte) (int, error) {
	time.Sleep(time.Until(cmp.Or(c.deadline, time.Now().Add(time.Hour))))
	return 0, os.ErrDeadlineExceeded
}

func TestACallerThatStallsOnALongBodyLeavesTheWorkItsTime(t *testing.T) {
	inShop(t, func(s *shop) {
		defer func() {
			if p := recover(); p != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
				s.Errorf("the response that was cut short ended with %v", p)
			}
			s.wantRefusal(s.post(s.guard(oncehttp.Options{}, s.charge)), 410, "not_kept")
		}()
		s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
			if s.writing(strings.Repeat("x", 2*oncehttp.MaxResponseBytes))(w, r); r.Context().Err() != nil {
				s.Error("the work has run out of time")
			}
		}).ServeHTTP(&stalledCaller{ResponseWriter: httptest.NewRecorder()}, request(s.Context(), "POST /charge", "", keyed))
	})
}

func TestAReplayHasTheHandlersHeadersButNotItsCookies(t *testing.T) {
	s := newShop(t)
	guarded := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Location", "/re\xe7us/1")
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("Traceresponse", "first")
		w.Header().Set("Encodings", r.Header.Get("Accept-Encoding"))
		oncehttp.Report(w, oncehttp.Done)
		w.WriteHeader(http.StatusCreated)
		w.(http.Flusher).Flush()
		w.Header().Set("Too-Late", "1")
	})
	h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Request-Id", r.Header.Get("Request-Id"))
		guarded.ServeHTTP(w, r)
	})
	for id, want := range []http.Header{
		{"Request-Id": {"0"}, "Location": {"/re\xe7us/1"}, "Encodings": {"identity"}, "Set-Cookie": {"session=1"}, "Traceresponse": {"first"}},
		{"Request-Id": {"1"}, "Location": {"/re\xe7us/1"}, "Encodings": {"identity"}, "Idempotent-Replayed": {"true"}},
	} {
		got := s.send(h, "POST /charge", "", keyed, "Accept-Encoding: gzip", fmt.Sprint("Request-Id: ", id))
		if diff := gocmp.Diff(want, got.header); diff != "" || got.status != http.StatusCreated {
			t.Errorf("request %d got %d: %s", id, got.status, diff)
		}
	}
}

func TestWhatAnOperatorCommitsIsReplayed(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, s.answering(http.StatusBadGateway))
	settle := func(key, result string) reply {
		s.send(h, "POST /charge", "", "Idempotency-Key: "+key)
		r := s.record(key)
		if _, err := s.store.Commit(t.Context(), api.Commit{Namespace: r.Namespace, Key: r.Key, Token: r.Token, Result: []byte(result)}); err != nil {
			t.Fatal(err)
		}
		return s.send(h, "POST /charge", "", "Idempotency-Key: "+key)
	}
	got := settle("whole", `{"onceward":1,"value":{"http_status":201,"header":{"content-type":"text/csv"},"body":"ch_1"}}`)
	if s.wantReplay(got, "ch_1"); got.header.Get("Content-Type") != "text/csv" {
		t.Errorf("got %v", got)
	}
	s.wantReplay(settle("plain", `{"onceward":1,"value":{"id":"ch_1"}}`), `{"id":"ch_1"}`)
	s.wantReplay(settle("text", `{"onceward":1,"value":"ch_1"}`), "ch_1")
	for i, result := range []string{``, `{"id":"ch_1"}`, `{"onceward":1,"not_kept":"by hand"}`, `{"onceward":1,"value":{"http_status":1}}`} {
		s.wantRefusal(settle(fmt.Sprint(i), result), 410, "not_kept")
	}
}
