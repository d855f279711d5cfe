package client_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api/client"
)

// slowLeaders is nodes that each claim to lead, and take this long to say so.
type slowLeaders struct{ take time.Duration }

func (s *slowLeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(s.take):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	header := http.Header{"Content-Type": {"application/json"}, "Onceward-Role": {"leader"}}
	body := io.NopCloser(strings.NewReader(`{"name":"` + r.URL.Hostname() + `"}`))
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: body}, nil
}

func TestAShortDeadlineLeavesOnlyASilentNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := &slowLeaders{take: 10 * time.Millisecond}
		store, err := client.Dial([]string{"first:1", "second:1", "third:1"}, client.Options{Transport: nodes})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		ask := func(limit time.Duration) string {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			status, _ := store.Admin().Status(ctx)
			return status.Name
		}
		if got := ask(time.Second) + "," + ask(time.Millisecond) + "," + ask(time.Second); got != "first,,first" {
			t.Errorf("with one call in a hurry, the answers were from %s", got)
		}

		nodes.take = time.Hour
		for range 3 {
			ask(100 * time.Millisecond)
		}
		nodes.take = 0
		if got := ask(time.Second); got != "second" {
			t.Errorf("after 300 ms of silence, the answer was from %q", got)
		}
	})
}
