package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/stream"
	"github.com/onceward/onceward/internal/proto/wire"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// During a lost-reply fault, these shares of the requests are affected.
const (
	lostShare = 0.2  // the node answers, and the client is not told
	lateShare = 0.05 // the client is told of a failure, and the request arrives later

	latestRequest = 600 * time.Millisecond
	lateTimeout   = 2 * time.Second
)

var errLost = errors.New("the harness lost the reply")

// recorder records what passes between the clients and the nodes. It is the clients' HTTP
// transport, so it also sees the resends and withdrawals that a client makes by itself. The streams
// are beneath it, so a request is recorded in the same way whether or not it goes over one.
type recorder struct {
	began     time.Time
	transport stream.Transport
	lossy     atomic.Bool
	late      sync.WaitGroup

	mu       sync.Mutex
	requests int
	calls    []history.Call
	sends    []history.Send

	// These are the number of writes that were acknowledged to roaming clients, and when the latest
	// of them was sent.
	writes int
	latest history.Moment
}

func (r *recorder) now() history.Moment { return time.Since(r.began) }

func (r *recorder) addCalls(calls []history.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(roomy(r.calls), calls...)
}

// roomy doubles the capacity of a full slice. append would add only a quarter to a large one, and
// so copy a history five times over.
func roomy[T any](s []T) []T {
	if len(s) < cap(s) {
		return s
	}
	return slices.Grow(s, len(s))
}

// clientTransport is one client's [http.RoundTripper]. It records each operation, and injects the
// lost-reply fault.
type clientTransport struct {
	*recorder
	client  int
	roaming bool
}

func (t clientTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodPost { // The client is only looking for the leader.
		return t.transport.RoundTrip(req)
	}
	body, err := io.ReadAll(req.Body)
	if err := errors.Join(err, req.Body.Close()); err != nil {
		return nil, err
	}
	draw := 1.0
	if t.lossy.Load() {
		draw = rand.Float64()
	}
	switch {
	case draw < lateShare:
		copied := req.Clone(context.Background())
		t.late.Go(func() {
			time.Sleep(rand.N(latestRequest))
			ctx, cancel := context.WithTimeout(context.Background(), lateTimeout)
			defer cancel()
			_, _, _ = t.send(copied.WithContext(ctx), body, true)
		})
		return nil, errLost
	case draw < lateShare+lostShare:
		_, _, _ = t.send(req, body, true)
		return nil, errLost
	}
	resp, reply, err := t.send(req, body, false)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(reply))
	return &resp, nil
}

// send makes a request and records its operations. It records the reply even if that will be kept
// from the client, because the checks can use what the client never learnt.
func (t clientTransport) send(req *http.Request, body []byte, lost bool) (resp http.Response, reply []byte, err error) {
	ops, err := decodeRequest(req.URL.Path, body)
	if err != nil {
		panic(fmt.Sprintf("the recorder cannot read the client's request: %v", err))
	}
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(body))

	began := t.now()
	got, err := t.transport.RoundTrip(req)
	if err == nil {
		resp = *got
		reply, err = io.ReadAll(got.Body)
		_ = got.Body.Close()
	}
	ended := t.now()
	results, failure := decodeReply(&resp, reply, err, ops)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	for i, op := range ops {
		result := api.Result{Err: failure}
		if failure == nil {
			result = results[i]
		}
		send := history.Send{Call: callOf(t.client, op, began, ended, result), Request: t.requests, Lost: lost}
		t.sends = append(roomy(t.sends), send)
		if t.roaming && send.AcknowledgesWrite() {
			t.writes, t.latest = t.writes+1, max(t.latest, began)
		}
	}
	return resp, reply, err
}

func callOf(client int, op api.Op, began, ended history.Moment, result api.Result) history.Call {
	call := history.Call{Client: client, Op: history.OpOf(op), Began: began, Ended: ended}
	if result.Err != nil {
		call.Code, call.Applied = result.Err.Code, result.Err.Applied
	} else {
		call.Answer = new(history.AnswerOf(result.Answer))
	}
	return call
}

func decodeRequest(path string, body []byte) (ops []api.Op, _ error) {
	if path == "/v1/lookup" { // The client uses this path only for a lookup that waits.
		op, invalid := httpapi.DecodeOp(wire.Op_LOOKUP, body)
		if invalid != nil {
			return nil, invalid
		}
		return []api.Op{op}, nil
	}
	requests, err := wire.DecodeBatch(body)
	for _, request := range requests {
		if request.Err != nil {
			return nil, request.Err
		}
		ops = append(ops, request.Op)
	}
	return ops, err
}

// decodeReply returns a result for each operation, or one failure for them all.
func decodeReply(resp *http.Response, reply []byte, err error, ops []api.Op) ([]api.Result, *api.Error) {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return nil, &api.Error{Code: api.Unavailable, Applied: api.AppliedNo}
	} else if err != nil {
		return nil, &api.Error{Code: api.Unavailable, Applied: api.AppliedUnknown}
	}
	var problem httpapi.Problem
	var answer httpapi.Answer
	mediaType := resp.Header.Get("Content-Type")
	switch {
	case mediaType == httpapi.ProblemType && json.Unmarshal(reply, &problem) == nil:
		return nil, problem.API()
	case mediaType == httpapi.JSONType && json.Unmarshal(reply, &answer) == nil && len(ops) == 1:
		return []api.Result{{Answer: answer.API()}}, nil
	case mediaType == wire.ContentType:
		if results, err := wire.DecodeResults(reply, ops); err == nil {
			return results, nil
		}
	}
	return nil, &api.Error{Code: "unreadable", Applied: api.AppliedUnknown}
}
