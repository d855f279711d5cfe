package engine_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestABackendBetweenAServerAndTheEngineCannotChangeAStoredResult(t *testing.T) {
	store := open(t, t.TempDir(), engine.Options{})
	do(t, store, api.Mark{Key: "k", Result: []byte("secret")}, api.Claimed)
	redacting := testkit.Intercept(store, func(_ []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
		results, err := send()
		copy(results[0].Record.Result, "******")
		return results, err
	})
	req, reply := httptest.NewRequest("POST", "http://localhost/v1/lookup", strings.NewReader(`{"key":"k"}`)), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/json")
	server.New(redacting, server.Options{Insecure: true}).ServeHTTP(reply, req)

	stored := do(t, store, api.Lookup{Key: "k"}, api.OK).Record.Result
	if reply.Code != 200 || string(stored) != "secret" {
		t.Errorf("the reply was %d %s, and the store now has %q", reply.Code, reply.Body, stored)
	}
}
