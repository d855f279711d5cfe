package server

import (
	"bufio"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

func TestTheActorIsTheTokensNameWhateverTheCallerSays(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	store, err := client.Dial([]string{s.url}, client.Options{AccessToken: "write"})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	_, _ = store.Seal(t.Context(), api.Seal{Namespace: "mine", Key: "go", Actor: "admin"})
	s.send("POST /v1/seal", `{"namespace":"mine","key":"header"}`, "Authorization", "Bearer write", httpapi.ActorHeader, "admin")
	s.send("POST /v1/seal", `{"namespace":"mine","key":"field","actor":"admin"}`, "Authorization", "Bearer write").wantProblem(t, 400, "invalid", "actor")
	if got := s.send("GET /v1/events", "", "Authorization", "Bearer admin").body; strings.Count(got, `"actor":"write"`) != 2 || strings.Count(got, "\n") != 2 {
		t.Errorf("got %s", got)
	}
}

func TestATokenLearnsAndErasesNothingOfAnotherNamespace(t *testing.T) {
	s := newSiteWith(t, Options{Authenticate: authenticate})
	as := func(token, line, body string) reply { return s.send(line, body, "Authorization", "Bearer "+token) }
	as("admin", "POST /v1/namespaces/set", `{"namespace":"yours","max_bytes":1}`)
	as("admin", "POST /v1/claim", `{"namespace":"yours","key":"k"}`).wantProblem(t, 429, "over_limit", "max_bytes")
	for line, body := range map[string]string{
		"POST /v1/history": `{"namespace":"yours","key":"k"}`, "POST /v1/redact/many": `{"namespace":"yours","prefix":"k"}`,
		"POST /v1/events": `{}`, "GET /v1/events": "", "GET /v1/events?namespace=yours": "", "POST /v1/namespaces": `{}`,
	} {
		as("write", line, body).wantProblem(t, 403, "forbidden", "namespace")
	}
	for token, want := range map[string]bool{"read": false, "admin": true} {
		if got := strings.Contains(as(token, "GET /metrics", "").body, `namespace="yours"`); got != want {
			t.Errorf("whether the metrics name it to %s: got %v", token, got)
		}
	}
}

func TestAFollowerOfEventsGetsEachAsItHappens(t *testing.T) {
	s := newSite(t)
	s.send("POST /v1/seal", `{"key":"before"}`)
	resp, err := s.client.Do(s.request("GET /v1/events?follow=true", ""))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for _, key := range []string{"before", "after"} {
		if !lines.Scan() || !strings.Contains(lines.Text(), `"key":"`+key) {
			t.Fatalf("got %q, %v; want the event of %s", lines.Text(), lines.Err(), key)
		}
		s.send("POST /v1/seal", `{"key":"after"}`)
	}
}
