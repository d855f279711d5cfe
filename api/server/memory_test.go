package server

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.KeepFilesInMemory()
	testkit.Main(m)
}

func TestWhatIsOverTheLimitIsRefusedAndSmallRequestsGoOn(t *testing.T) {
	s, large := newSite(t), `"`+strings.Repeat("x", 100<<10)+`"`
	s.send("POST /v1/mark", `{"key":"large","result":`+large+`}`)
	held := &s.handler.memory.held
	testkit.Eventually(t, "nothing is held", func() bool { return held.Load() == 0 })

	held.Add(maxBodyBytes) // as by callers who are slow to send
	s.send("POST /v1/mark", `{"key":"k","result":`+large+`}`).wantProblem(t, 429, "overloaded", "limit of 128 MiB")
	if got := s.send("GET /v1/lookup?key=large", ""); got.field("record", "result") != large {
		t.Errorf("got %d", got.status)
	}

	held.Add(maxReplyBytes - maxBodyBytes) // and to read
	s.send("GET /v1/lookup?key=large", "").wantProblem(t, 429, "overloaded", "limit of 256 MiB")
	if got := s.send("POST /v1/batch", `{"ops":[{"op":"mark","key":"a"},{"op":"mark","key":"large"}]}`); got.status != 429 || got.field("applied") != `"unknown"` {
		t.Errorf("a batch that had an effect got %d %s", got.status, got.body)
	}
	small := strings.Repeat("x", api.MaxNoteBytes)
	for route, body := range map[string]string{"mark": `{"key":"k","result":"` + small + `"}`, "claim": `{"key":"c","note":"` + small + `"}`} {
		if got := s.send("POST /v1/"+route, body); got.status != 201 {
			t.Errorf("a small %s got %d %s", route, got.status, got.body)
		}
	}
	testkit.Eventually(t, "they have given all back", func() bool { return held.Load() == maxReplyBytes })
}

func TestATokenThatFillsTheMemoryShutsOutNoOther(t *testing.T) {
	grant := func(token string) (access.Grant, bool) {
		return access.Grant{Name: token, Role: access.Write, AllNamespaces: true}, true
	}
	s := newSiteWith(t, Options{Authenticate: grant})
	flood := &call{memory: &s.handler.memory, permissions: permissions{access.Grant{Name: "flood"}}}
	for full := false; !full; {
		full = flood.hold(32<<10, maxBodyBytes) != nil
	}
	mark := func(token string) reply {
		return s.send("POST /v1/mark", `{"key":"`+token+`","result":"`+strings.Repeat("x", 900<<10)+`"}`, "Authorization", "Bearer "+token)
	}
	mark("flood").wantProblem(t, 429, "overloaded", "limit of 128 MiB")
	// One token may share the flood's counter, but hardly all three.
	if got := min(mark("a").status, mark("b").status, mark("c").status); got != 201 {
		t.Errorf("other tokens got %d", got)
	}
	flood.release()
	testkit.Eventually(t, "all is given back", func() bool { return s.handler.memory.held.Load() == 0 && flood.ofToken.Load() == 0 })
}

func TestNoReplyIsEncodedUnlessThereIsRoomToEncodeIt(t *testing.T) {
	const size = 100 << 10
	s := newSite(t)
	s.send("POST /v1/mark", `{"key":"large","result":"`+strings.Repeat("x", size)+`"}`)
	for i := range size / api.MaxNoteBytes {
		s.send("POST /v1/claim", fmt.Sprintf(`{"key":"%d","note":%q}`, i, strings.Repeat("x", api.MaxNoteBytes)))
	}
	held := &s.handler.memory.held
	testkit.Eventually(t, "nothing is held", func() bool { return held.Load() == 0 })

	const others = maxReplyBytes - 2*size // the reply itself would fit
	held.Add(others)
	s.send("GET /v1/lookup?key=large", "").wantProblem(t, 429, "overloaded", "limit of 256 MiB")
	s.send("POST /v1/list", "{}").wantProblem(t, 429, "overloaded", "limit of 256 MiB")
	testkit.Eventually(t, "they have given all back", func() bool { return held.Load() == others })
}

// The store counts a result by its length, so it must not be given one with much room to spare.
func TestAResultKeepsNoMoreMemoryThanItNeeds(t *testing.T) {
	backend := new(keeper)
	handler := New(api.NewStore(backend, api.StoreOptions{}), Options{})
	padded := `{"key":"k","result":[` + strings.Repeat(" ", 1<<20) + `]}`
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/mark", strings.NewReader(padded)))
	if string(backend.result) != "[]" || cap(backend.result) > 64 {
		t.Errorf("the store got %q, in %d bytes", backend.result, cap(backend.result))
	}
}

type keeper struct {
	api.Backend
	result []byte
}

func (*keeper) Identity() api.Identity { return api.Identity{} }

func (k *keeper) Execute(_ context.Context, ops []api.Op) ([]api.Result, error) {
	k.result = ops[0].(api.Mark).Result
	return make([]api.Result, 1), nil
}
