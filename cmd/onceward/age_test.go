package main

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
)

// frozenStore is a backend whose clock is far from this machine's, and does not move.
type frozenStore struct {
	api.Backend
	status  api.Status
	records []api.Record
}

func (s frozenStore) Identity() api.Identity                     { return s.status.Identity }
func (s frozenStore) Status(context.Context) (api.Status, error) { return s.status, nil }

func (s frozenStore) List(context.Context, api.List) (api.Page, error) {
	return api.Page{Records: s.records, Now: s.status.Now}, nil
}

func (s frozenStore) serve(t *testing.T) (addr string) {
	s.status.Identity = api.Identity{Cluster: "c", Name: "n1", Role: api.RoleStandalone}
	served := httptest.NewServer(server.New(api.NewStore(s, api.StoreOptions{}), server.Options{}))
	t.Cleanup(served.Close)
	return served.URL
}

func TestAgesCountFromTheStartOfADoubtInTheStoresTime(t *testing.T) {
	t.Parallel()
	now := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	addr := frozenStore{
		status: api.Status{Now: now, InDoubt: 1, OldestInDoubt: now.Add(-3 * time.Hour)},
		records: []api.Record{
			{Namespace: "n", Key: "done", State: api.StateCommitted, UpdatedAt: now.Add(-5 * time.Minute)},
			{Namespace: "n", Key: "retried", State: api.StateInDoubt, UpdatedAt: now, InDoubtSince: now.Add(-3 * time.Hour)},
		},
	}.serve(t)
	wantOutput(t, 0, "the oldest for 3h", "status", "--addr", addr)
	wantOutput(t, 0, `done .* 5m .*\n.*retried .* 3h +2020-01-01T09:00:00.000Z`, "list", "--addr", addr)
	wantOutput(t, 0, `retried .* 3h .*\n.*done .* 5m `, "list", "--oldest-first", "--addr", addr)
}

func TestListShowsNoAgeIfThePageHasNoTime(t *testing.T) {
	t.Parallel()
	addr := frozenStore{records: []api.Record{{Namespace: "n", Key: "k", State: api.StateCommitted, Token: 7, UpdatedAt: time.Now()}}}.serve(t)
	wantOutput(t, 0, ` 7 +- +- +[0-9a-f]{32} +-\n`, "list", "--addr", addr)
}

func TestStatusNamesAClockGapAndAnUnfinishedUpgradeAsNoProblem(t *testing.T) {
	t.Parallel()
	for want, status := range map[string]api.Status{
		"The wall clock of n1 is 2d ahead of the store's time": {ClockGapSeconds: 2*24*3600 + 1, Version: 1000},
		"The wall clock of n1 is 30s behind the store's time":  {ClockGapSeconds: -30, Version: 1000},
		"An upgrade is unfinished: n1 ":                        {ClockGapSeconds: 2, Version: 1, Leader: "n1"},
	} {
		_, remarks, _ := strings.Cut(finish(t, 0, "status", "--addr", frozenStore{status: status}.serve(t)), "No node has a problem.\n")
		if !strings.HasPrefix(remarks, want) || strings.Count(remarks, "\n") != 1 {
			t.Errorf("got %q, want only %q", remarks, want)
		}
	}
}
