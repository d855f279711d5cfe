package oncehttp_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// open posts to h through a server on a simulated network, and returns once the header has come.
func (s *shop) open(h http.Handler) *http.Response {
	s.Helper()
	host := sim.NewNetwork(time.Millisecond).Attach("example.com")
	server, base := &http.Server{Handler: h}, &http.Transport{DialContext: host.Dial}
	go func() { _ = server.Serve(host.Listen("80")) }()
	s.Cleanup(func() { _ = server.Close(); host.Close() })
	r, _ := http.NewRequestWithContext(s.Context(), http.MethodPost, "http://example.com/charge", nil)
	r.Header.Set("Idempotency-Key", "k")
	resp, err := (&http.Client{Transport: &oncehttp.Transport{Base: base}, Timeout: testkit.Timeout / 4}).Do(r)
	if err != nil {
		s.Fatal(err)
	}
	return resp
}

func event(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
	w.(http.Flusher).Flush()
}

func TestEventsReachTheCallerAsTheyAreFlushedAndOnlyTheEndWaits(t *testing.T) {
	s, seen := newShop(t), make(chan struct{})
	s.store = testkit.Intercept(s.store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
		if _, commit := ops[0].(api.Commit); commit {
			<-seen
		}
		return send()
	})
	const whole = "data: 1\n\ndata: 2\n\n"
	h := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(whole)))
		event(w, "1")
		<-seen
		event(w, "2")
	})
	defer close(seen)
	resp := s.open(h)
	defer resp.Body.Close()
	events := bufio.NewReader(resp.Body)
	for _, want := range []string{"data: 1\n", "\ndata: 2\n"} {
		got := make([]byte, len(want))
		if _, err := io.ReadFull(events, got); err != nil || string(got) != want || s.record("k").State != api.StatePending {
			t.Fatalf("got %q, %v", got, err)
		}
		seen <- struct{}{}
	}
	if rest, err := io.ReadAll(events); err != nil || string(rest) != "\n" || s.record("k").State != api.StateCommitted {
		t.Errorf("the stream ended with %q, %v, when the key was %s", rest, err, s.record("k").State)
	}
	retry := s.post(h)
	if s.wantReplay(retry, whole); retry.header.Get("Content-Type") != "text/event-stream" {
		t.Errorf("the retry got %v", retry)
	}
}

func TestAStreamThatIsNotRecordedEndsWithAWarning(t *testing.T) {
	s := newShop(t)
	resp := s.open(s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
		event(w, "1")
		held := s.record("k")
		_, _ = s.store.Seal(r.Context(), api.Seal{Namespace: held.Namespace, Key: held.Key, Token: held.Token})
	}))
	defer resp.Body.Close()
	if _, err := io.ReadAll(resp.Body); err != nil || resp.Trailer.Get("Onceward-Warning") != "fenced" {
		t.Errorf("got %v, %v", resp.Trailer, err)
	}
}

func TestAStreamThatIsCutOffDoesNotLookWhole(t *testing.T) {
	inShop(t, func(s *shop) {
		h := s.guard(oncehttp.Options{Timeout: 2 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
			event(w, "1")
			<-r.Context().Done()
		})
		if got, err := read(s.open(h), nil); err == nil { //nolint:bodyclose // read closes it
			s.Errorf("got %v", got)
		}
		s.wantRefusal(s.post(h), 409, "in_doubt")
	})
}

func TestAResponseThatEndsHalfWayIsInDoubt(t *testing.T) {
	inShop(t, func(s *shop) {
		for name, c := range map[string]struct {
			header, body string
			then         func(*http.Request)
			whole        bool
		}{
			"timed out":              {"X: y", "part", func(r *http.Request) { <-r.Context().Done() }, false},
			"timed out and reported": {"Onceward-Verdict: done", "part", func(r *http.Request) { <-r.Context().Done() }, false},
			"timed out at its end":   {"Content-Length: 4", "part", func(r *http.Request) { <-r.Context().Done() }, true},
			"aborted":                {"X: y", "part", func(*http.Request) { panic(http.ErrAbortHandler) }, false},
			"half a value":           {"Content-Type: application/json", `{"items":[1,`, func(*http.Request) {}, false},
			"half with no type":      {"X: y", `{"items":[1,`, func(*http.Request) {}, false},
			"half a line":            {"Content-Type: application/x-ndjson", "{}\n{\"a", func(*http.Request) {}, false},
			"whole lines":            {"Content-Type: application/x-ndjson", "{}\n{}\n", func(*http.Request) {}, true},
			"no value":               {"Content-Type: application/json", "", func(*http.Request) {}, true},
			"never JSON":             {"Content-Type: application/json", "OK", func(*http.Request) {}, true},
		} {
			h := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, r *http.Request) {
				s.answeringWith(http.StatusOK, c.header)(w, r)
				_, _ = io.WriteString(w, c.body)
				c.then(r)
			})
			first, retry := s.send(h, "POST /charge", "", "Idempotency-Key: "+name), s.send(h, "POST /charge", "", "Idempotency-Key: "+name)
			if c.whole {
				s.wantFirst(first, c.body)
				s.wantReplay(retry, c.body)
			} else {
				s.wantRefusal(first, 409, "in_doubt")
				s.wantRefusal(retry, 409, "in_doubt")
			}
		}
	})
}

func TestAStalledStoreDoesNotCutOffHealthyWork(t *testing.T) {
	inShop(t, func(s *shop) {
		began := time.Now()
		s.store = testkit.Intercept(s.store, func(_ []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
			if since := time.Since(began); since > time.Second && since < time.Minute {
				return nil, fault.Unavailable("no quorum")
			}
			return send()
		})
		h := s.guard(oncehttp.Options{}, s.slowly(50*time.Second))
		s.wantFirst(s.post(h), "ch_1")
		s.wantReplay(s.post(h), "ch_1")
	})
}

func TestALongFailureIsKeptOrIsCalledAFailure(t *testing.T) {
	s := newShop(t)
	for _, size := range []int{600_000, 2 << 20} {
		body, key := strings.Repeat("x", size), fmt.Sprint("Idempotency-Key: ", size)
		h := s.guard(oncehttp.Options{}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, body)
		})
		s.send(h, "POST /charge", "", key)
		switch retry := s.send(h, "POST /charge", "", key); {
		case size < api.MaxResultBytes && (retry.status != 400 || retry.body != body):
			t.Errorf("the retry got %.300v", retry)
		case size > api.MaxResultBytes:
			if p := s.wantRefusal(retry, 410, "not_kept"); p.OriginalStatus != 400 || !strings.HasPrefix(p.Detail, "Failed") {
				t.Errorf("the retry got %v", retry)
			}
		}
	}
}
