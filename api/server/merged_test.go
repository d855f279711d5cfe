package server

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/base/relay"
)

// mergeSpy grants a claim only if the call is flagged as merged.
type mergeSpy struct{ api.Backend }

func (mergeSpy) Identity() api.Identity { return api.Identity{Name: "spy", Role: api.RoleLeader} }
func (mergeSpy) Close() error           { return nil }

func (mergeSpy) Execute(ctx context.Context, _ []api.Op) ([]api.Result, error) {
	outcome := map[bool]api.Outcome{true: api.Claimed, false: api.InProgress}[relay.IsMerged(ctx)]
	return []api.Result{{Answer: api.Answer{Outcome: outcome, Record: api.Record{State: api.StatePending}}}}, nil
}

// The store holds back a flood's refusals, except in a merged call, where other namespaces would wait too.
func TestOnlyTheGoClientsCallsCountAsMerged(t *testing.T) {
	server := httptest.NewServer(New(api.NewStore(mergeSpy{}, api.StoreOptions{}), Options{}))
	defer server.Close()
	s := &site{t: t, url: server.URL, client: server.Client()}
	if got := s.send("POST /v1/claim", `{"key":"k"}`).field("outcome"); got != `"in_progress"` {
		t.Errorf("a call in JSON: got %s", got)
	}
	store, err := client.Dial([]string{server.URL}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if answer, err := store.Claim(t.Context(), api.Claim{Key: "k"}); answer.Outcome != api.Claimed {
		t.Errorf("a call of the Go client: got %q, %v", answer.Outcome, err)
	}
}
