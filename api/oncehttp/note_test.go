package oncehttp_test

import (
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/api/oncehttp"
)

func TestTheServicesOwnNotesAreStoredAndNeitherSentNorLogged(t *testing.T) {
	inShop(t, func(s *shop) {
		var log strings.Builder
		note := func(r *http.Request) string { body, _ := io.ReadAll(r.Body); return string(body) }
		h := s.guard(oncehttp.Options{Note: note, Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(oncehttp.NoteHeader, "reference 81")
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.Copy(w, r.Body)
		})
		got := s.send(h, "POST /charge", "order\n7", keyed)
		want := "POST /charge, Idempotency-Key \"k\"\norder 7\nin doubt: the response was 502 Bad Gateway: reference 81"
		if note := s.record("k").Note; note != want || got.body != "order\n7" || got.header[oncehttp.NoteHeader] != nil {
			s.Errorf("got %v and the note %q", got, note)
		}
		if !strings.Contains(log.String(), "502") || strings.Contains(log.String(), "reference") {
			s.Errorf("the log has %s", &log)
		}
	})
}

func TestEachGuardedRequestIsObservedOnce(t *testing.T) {
	inShop(t, func(s *shop) {
		var got []oncehttp.Outcome
		opts := oncehttp.Options{Observe: func(o oncehttp.Outcome) { got = append(got, o) }}
		good, bad := s.guard(opts, s.charge), s.guard(opts, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		s.post(good)
		s.post(good)
		s.send(good, "GET /charge", "")
		s.send(good, "POST /charge", "")
		for range 2 {
			s.send(bad, "POST /charge", "", "Idempotency-Key: lost")
		}
		want := []oncehttp.Outcome{{Ran: true}, {Replayed: true}, {Refusal: "key_missing"}, {Ran: true, InDoubt: true}, {Refusal: "in_doubt"}}
		if !slices.Equal(got, want) {
			s.Errorf("got %+v", got)
		}
	})
}
