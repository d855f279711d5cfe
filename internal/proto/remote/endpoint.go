// Package remote calls one node over HTTP, once: it never resends. The client
// puts failover on top of it, and a follower forwards through it.
package remote

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/batcher"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

const (
	// Requests in flight for each lane. With two, one fills while the other
	// is away; more would only make each smaller.
	inFlight = 2

	// A long wait is asked for in parts, so that a silent node is found out.
	maxWaitPerRequest = 2 * time.Second
)

// Config says how to reach a node.
type Config struct {
	URL       string // without a final slash
	Transport http.RoundTripper
	Pin       *Pin

	// AccessToken, if set, returns the token for each request. That may be empty.
	AccessToken func() string

	// Patience lengthens how long a request is given at first. That is otherwise
	// short, for a caller that has other nodes to try.
	Patience time.Duration

	// OnReply, if set, is told who each reply came from.
	OnReply func(api.Identity)
}

// Endpoint is one node. Concurrent calls of one operation share requests:
// lookups with lookups, so that they stay out of the log, and writes with writes.
type Endpoint struct {
	Config
	writes, reads *batcher.Batcher
	patience      patience

	life  context.Context
	close context.CancelFunc
}

// New returns an endpoint, without connecting.
func New(cfg Config) *Endpoint {
	e := &Endpoint{Config: cfg}
	e.patience.least = max(cfg.Patience, minPatience)
	e.life, e.close = context.WithCancel(context.Background())
	e.writes, e.reads = batcher.New(inFlight, e.sendGroup), batcher.New(inFlight, e.sendGroup)
	return e
}

// Close ends the calls in flight.
func (e *Endpoint) Close() {
	e.close()
	e.writes.Close()
	e.reads.Close()
}

// Execute implements the method of [api.Backend].
func (e *Endpoint) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	if err := wire.CheckSize(ops); err != nil {
		return nil, err
	}
	if !wire.ReadOnly(ops) {
		return e.execute(ctx, e.writes, ops)
	}
	if lookup, ok := wire.Waiting(ops); ok {
		answer, err := e.wait(ctx, lookup)
		if err != nil {
			return nil, fault.OfRead(err)
		}
		return []api.Result{{Answer: answer}}, nil
	}
	results, err := e.execute(ctx, e.reads, ops)
	return results, fault.OfRead(err)
}

// execute sends a batch on its own, since a batch has its own limit on answers.
// One operation shares a request. If its answer did not fit there, it had no
// effect, and goes again alone.
func (e *Endpoint) execute(ctx context.Context, shared *batcher.Batcher, ops []api.Op) ([]api.Result, error) {
	if len(ops) == 1 {
		results, err := shared.Do(ctx, ops)
		if err != nil || results[0].Err == nil || results[0].Err.Code != api.TooLarge || results[0].Err.Applied != api.AppliedNo {
			return results, err
		}
	}
	return e.sendBatch(ctx, ops, true)
}

func (e *Endpoint) sendGroup(calls [][]api.Op) ([][]api.Result, error) {
	ops := make([]api.Op, len(calls))
	for i, call := range calls {
		ops[i] = call[0]
	}
	results, err := e.sendBatch(e.life, ops, false)
	if err != nil {
		return nil, err
	}
	restoreResends(ops, results)
	return slices.AppendSeq(make([][]api.Result, 0, len(calls)), slices.Chunk(results, 1)), nil
}

func (e *Endpoint) sendBatch(ctx context.Context, ops []api.Op, heavy bool) ([]api.Result, error) {
	reply, err := e.send(ctx, request{path: "/v1/batch", mediaType: wire.ContentType, body: wire.EncodeBatch(ops), heavy: heavy})
	if err != nil {
		return nil, err
	}
	results, err := wire.DecodeResults(reply, len(ops))
	if err != nil {
		return nil, e.garbled()
	}
	for i := range results {
		e.Pin.saw(results[i].Now)
	}
	return results, nil
}

func (e *Endpoint) wait(ctx context.Context, lookup api.Lookup) (api.Answer, error) {
	for end := time.Now().Add(lookup.Wait); ; {
		left := max(time.Until(end), 0)
		lookup.Wait = min(left, maxWaitPerRequest)
		var reply httpapi.Answer
		err := e.sendJSON(ctx, request{path: "/v1/lookup", body: httpapi.EncodeLookup(lookup), wait: lookup.Wait}, &reply)
		e.Pin.saw(time.Time(reply.Now))
		if err != nil || reply.Record.State != api.StatePending || lookup.Wait == left {
			return reply.API(), err
		}
	}
}

// List implements the method of [api.Backend].
func (e *Endpoint) List(ctx context.Context, list api.List) (api.Page, error) {
	var reply httpapi.Page
	err := e.sendJSON(ctx, request{path: "/v1/list", body: httpapi.EncodeList(list), heavy: true}, &reply)
	return reply.API(), fault.OfRead(err)
}
