package remote

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

// pickyNode refuses a whole batch that says it is traced, and grants all that is in any other.
type pickyNode struct {
	refusal api.Error
	applied []api.Op
}

func (n *pickyNode) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	var batch wire.Batch
	if err := batch.UnmarshalVT(body); err != nil {
		return nil, err
	}
	w := httptest.NewRecorder()
	w.Header().Set(httpapi.RoleHeader, "leader")
	w.Header().Set(httpapi.ClusterHeader, "c")
	if batch.Traced {
		w.Header().Set("Content-Type", httpapi.ProblemType)
		w.WriteHeader(http.StatusBadRequest)
		w.Body = bytes.NewBuffer(httpapi.Marshal(httpapi.ProblemOf(&n.refusal)))
		return w.Result(), nil
	}
	var results []api.Result
	for _, op := range batch.Ops {
		n.applied, results = append(n.applied, op.API()), append(results, api.Result{Answer: api.Answer{Outcome: api.Claimed}})
	}
	w.Header().Set("Content-Type", wire.ContentType)
	_, _ = w.Write(wire.EncodeResults(results, nil))
	return w.Result(), nil
}

func TestABatchThatIsRefusedForItsTracesIsSentWithoutThem(t *testing.T) {
	const trace = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"
	traced := []api.Op{api.Claim{Key: "a", Traceparent: trace}, api.Release{Key: "a", Attempt: "x"}, api.Mark{Key: "b", Traceparent: trace}}
	plain := []api.Op{api.Claim{Key: "a"}, traced[1], api.Mark{Key: "b"}}
	for refusal, want := range map[api.Error][]api.Op{
		{Code: api.Invalid, Applied: api.AppliedNo}:      plain,
		{Code: api.TooLarge, Applied: api.AppliedNo}:     plain,
		{Code: api.Invalid, Applied: api.AppliedUnknown}: nil,
		{Code: api.Overloaded, Applied: api.AppliedNo}:   nil,
	} {
		node := &pickyNode{refusal: refusal}
		e := New(Config{URL: "http://n1", Transport: node, Pin: NewPin("")})
		_, err := e.Execute(t.Context(), traced)
		e.Close()
		if !reflect.DeepEqual(node.applied, want) || (err == nil) != (want != nil) {
			t.Errorf("after %+v the node applied %+v, and the caller got %v", refusal, node.applied, err)
		}
	}
}
