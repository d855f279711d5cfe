package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/turns"
)

var largeResult = `"` + strings.Repeat("x", 512<<10) + `"`

// answering is a backend in which the key "large" has a large result, and every other key none.
type answering struct{ api.Backend }

func (answering) Identity() api.Identity { return api.Identity{} }
func (answering) Close() error           { return nil }

func (answering) Execute(_ context.Context, ops []api.Op) ([]api.Result, error) {
	results := make([]api.Result, len(ops))
	for i, op := range ops {
		results[i].Outcome = api.OK
		if lookup, _ := op.(api.Lookup); lookup.Key == "large" {
			results[i].Record = api.Record{Key: "large", State: api.StateCommitted, Result: []byte(largeResult)}
		}
	}
	return results, nil
}

func (answering) List(context.Context, api.List) (api.Page, error) {
	return api.Page{Records: make([]api.Record, api.MaxListLimit)}, nil
}

func newAnswering(t *testing.T) *Handler {
	store := api.NewStore(answering{}, api.StoreOptions{})
	t.Cleanup(func() { _ = store.Close() })
	h := New(store, Options{Insecure: true})
	h.work = work{turns.New(1), turns.New(1)}
	return h
}

// post starts a request, and returns once it has been answered or is waiting.
func post(h *Handler, path, body string) <-chan *httptest.ResponseRecorder {
	done := make(chan *httptest.ResponseRecorder, 1)
	go func() {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost"+path, strings.NewReader(body)))
		done <- w
	}()
	synctest.Wait()
	return done
}

// occupy takes every turn of a gate of [newAnswering], and returns a function that ends them.
func occupy(g *turns.Gate) func() {
	var taken []turns.Turn
	for _, bytes := range [turns.Sizes]int{0, 100 << 10, api.MaxBatchBytes} {
		turn, _ := g.Take(context.Background(), bytes)
		taken = append(taken, turn)
	}
	return func() {
		for _, turn := range taken {
			turn.End()
		}
	}
}

func TestHeavyWorkWaitsForItsTurnAndASmallRequestDoesNot(t *testing.T) {
	lookups := func(count int, key string) string {
		return `{"ops":[` + strings.Repeat(`{"op":"lookup","key":"k"},`, count-1) + `{"op":"lookup","key":"` + key + `"}]}`
	}
	for name, c := range map[string]struct {
		transfer   bool
		path, body string
	}{
		"decoding a result":   {false, "/v1/mark", `{"key":"k","result":` + largeResult + `}`},
		"decoding a refusal":  {false, "/v1/batch", strings.Repeat(" ", 1<<20) + `{"ops":[]}`},
		"encoding a result":   {false, "/v1/lookup", `{"key":"large"}`},
		"encoding in a batch": {false, "/v1/batch", lookups(1, "large")},
		"encoding a batch":    {false, "/v1/batch", lookups(100, "k")},
		"encoding a page":     {false, "/v1/list", `{}`},
		"reading a body":      {true, "/v1/mark", `{"key":"k","result":` + largeResult + `}`},
		"writing a reply":     {true, "/v1/lookup", `{"key":"large"}`},
		"ending a wait":       {true, "/v1/lookup", `{"key":"k","wait":"1s"}`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newAnswering(t)
				gate := h.work.computing
				if c.transfer {
					gate = h.work.transfers
				}
				free := occupy(gate)
				heavy, small := post(h, c.path, c.body), post(h, "/v1/claim", `{"key":"k"}`)
				if len(heavy) != 0 || len(small) != 1 {
					t.Errorf("with no turn free, %d heavy and %d small requests were answered", len(heavy), len(small))
				}
				free()
				if got := <-heavy; got.Code != http.StatusOK {
					t.Errorf("got %d %s", got.Code, got.Body)
				}
			})
		})
	}
}

func TestRepliesThatCarryTheSameResultHoldOneCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newAnswering(t)
		free := occupy(h.work.transfers)
		var replies []<-chan *httptest.ResponseRecorder
		for range 10 {
			replies = append(replies, post(h, "/v1/lookup", `{"key":"large"}`), post(h, "/v1/batch", `{"ops":[{"op":"lookup","key":"large"}]}`))
		}
		if held := int(h.memory.held.Load()); held < len(largeResult) || held > 3*len(largeResult) {
			t.Errorf("%d replies of %d bytes hold %d", len(replies), len(largeResult), held)
		}
		free()
		for _, reply := range replies {
			if got := <-reply; !strings.Contains(got.Body.String(), `"result":`+largeResult+`}`) {
				t.Errorf("got %d %.200s", got.Code, got.Body)
			}
		}
		if held := h.memory.held.Load(); held != 0 || len(h.memory.results.all) != 0 {
			t.Errorf("%d bytes and %d results are still held", held, len(h.memory.results.all))
		}
	})
}
