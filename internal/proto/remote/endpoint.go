// Package remote calls one node over HTTP, and never resends a call that may have taken effect. The
// client adds failover on top of it, and a follower uses it to forward calls to the leader.
package remote

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/buffers"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/base/turns"
	"github.com/onceward/onceward/internal/proto/batcher"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/stream"
	"github.com/onceward/onceward/internal/proto/wire"
)

const (
	// Each batcher has inFlight requests under way, so that one fills while the other travels. It may
	// have farInFlight if the node is far away.
	inFlight, farInFlight = 2, 12

	// A long wait is split into several requests, so that a silent node is noticed.
	maxWaitPerRequest = 2 * time.Second

	batchPath, lookupPath = "/v1/batch", "/v1/lookup"
)

// Config says how to reach a node.
type Config struct {
	URL       string // It has no final slash.
	Transport http.RoundTripper
	Pin       *Pin

	// AccessToken, if set, returns the token for each request, or "" for none.
	AccessToken func() string

	// MinTimeout raises the time that a request is given at first. The default is short, which
	// suits a caller that has other nodes to try.
	MinTimeout time.Duration

	// Unshared, if set, limits the requests that are not shared between calls, such as batches and
	// lists. So many of each size may be under way, and the others wait; see [PlainConns].
	Unshared int

	// Actors, if set, reports whether to tell the node who each call is from. Only a peer believes that,
	// and the first release would refuse it.
	Actors func() bool

	// OnReply, if set, is called with the identity of the node behind each successful reply.
	OnReply func(api.Identity)
}

// PlainConns returns how many connections an endpoint needs besides its streams, given
// [Config.Unshared]. The further requests to a far node are small, and so go over the streams.
func PlainConns(unshared int) int { return inFlight*(batcher.Sizes+1) + unshared*turns.Sizes }

// Endpoint is the connection to one node. Concurrent single operations share requests. Lookups are
// sent apart from writes, so that they stay out of the log. Small writes are sent apart from large
// ones, which may have a long wait at the node. Small writes, lookups and waiting lookups each have
// a stream.
type Endpoint struct {
	Config
	writes   [batcher.Sizes]*batcher.Batcher
	reads    *batcher.Batcher
	unshared *turns.Gate // It is nil if there is no limit.
	timeout  adaptiveTimeout

	writeLane, readLane, waitLane *stream.Lane

	life  context.Context
	close context.CancelFunc
}

// New returns an endpoint, without connecting.
func New(cfg Config) *Endpoint {
	e := &Endpoint{Config: cfg}
	e.timeout.least = max(cfg.MinTimeout, minTimeout)
	e.life, e.close = context.WithCancel(context.Background())
	e.writeLane, e.readLane = stream.NewLane(e.URL, batchPath), stream.NewLane(e.URL, batchPath)
	e.waitLane = stream.NewWaitLane(e.URL, lookupPath)
	for size, lane := range [batcher.Sizes]*stream.Lane{0: e.writeLane} {
		e.writes[size] = e.newBatcher(lane)
	}
	e.reads = e.newBatcher(e.readLane)
	if cfg.Unshared > 0 {
		e.unshared = turns.New(cfg.Unshared)
	}
	return e
}

// Close ends the calls in flight.
func (e *Endpoint) Close() {
	e.close()
	for _, writes := range e.writes {
		writes.Close()
	}
	e.reads.Close()
	for _, lane := range []*stream.Lane{e.writeLane, e.readLane, e.waitLane} {
		lane.Close()
	}
}

// Execute implements the method of [api.Backend].
func (e *Endpoint) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	if err := wire.CheckSize(ops); err != nil {
		return nil, err
	}
	if !wire.ReadOnly(ops) {
		return e.execute(ctx, e.writes[batcher.SizeOf(ops)], ops)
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

// execute sends a single operation in a request that it shares with others, and a batch in a
// request of its own. The answers to one request have a size limit. An operation whose answer did
// not fit in the shared request had no effect, and is sent again alone.
func (e *Endpoint) execute(ctx context.Context, shared *batcher.Batcher, ops []api.Op) ([]api.Result, error) {
	if len(ops) == 1 {
		results, err := shared.Do(ctx, ops)
		if errors.Is(err, fault.ErrClosed) { // Only this endpoint is closed, and the call was still queued.
			return nil, e.stopped()
		}
		if err != nil || results[0].Err == nil || results[0].Err.Code != api.TooLarge || results[0].Err.Applied != api.AppliedNo {
			return results, err
		}
		return e.sendBatch(ctx, ops, request{heavy: true, largeReply: true})
	}
	return e.sendBatch(ctx, ops, request{heavy: true})
}

func (e *Endpoint) newBatcher(lane *stream.Lane) *batcher.Batcher {
	return batcher.New(batcher.Limits{Usual: inFlight, Far: farInFlight}, func(calls [][]api.Op) ([][]api.Result, error) { return e.sendGroup(calls, lane) })
}

func (e *Endpoint) sendGroup(calls [][]api.Op, lane *stream.Lane) ([][]api.Result, error) {
	ops := make([]api.Op, len(calls))
	for i, call := range calls {
		ops[i] = call[0]
	}
	results, err := e.sendBatch(e.life, ops, request{shared: true, lane: lane})
	if err != nil {
		return nil, err
	}
	restoreResends(ops, results)
	return slices.AppendSeq(make([][]api.Result, 0, len(calls)), slices.Chunk(results, 1)), nil
}

func (e *Endpoint) sendBatch(ctx context.Context, ops []api.Op, req request) ([]api.Result, error) {
	encode, forPeer := wire.EncodeBatch, e.Actors != nil && e.Actors()
	if forPeer {
		encode = wire.EncodeForPeer
	}
	req.path, req.mediaType, req.body = batchPath, wire.ContentType, encode(ops)
	req.minimal, req.replyInto = !wire.ReadOnly(ops), buffers.Get()
	defer buffers.Put(req.replyInto)
	reply, err := e.send(ctx, req)
	if err != nil && !forPeer && mayBeForTraces(fault.From(err)) && wire.Traced(ops) {
		req.body = wire.EncodeUntraced(ops)
		req.replyInto.Reset()
		reply, err = e.send(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	results, err := wire.DecodeResults(reply, ops)
	if err != nil {
		return nil, e.garbled()
	}
	for i := range results {
		e.Pin.Saw(results[i].Record.UpdatedAt)
	}
	return results, nil
}

// mayBeForTraces reports whether a whole batch may have been refused only for its traceparents. The
// first release does not know them, and they can take a body over its limit.
func mayBeForTraces(err *api.Error) bool {
	return err.Applied == api.AppliedNo && (err.Code == api.Invalid || err.Code == api.TooLarge)
}

func (e *Endpoint) wait(ctx context.Context, lookup api.Lookup) (api.Answer, error) {
	for end := time.Now().Add(lookup.Wait); ; {
		left := max(time.Until(end), 0)
		lookup.Wait = min(left, maxWaitPerRequest)
		var reply httpapi.Answer
		err := e.sendJSON(ctx, request{path: lookupPath, body: httpapi.EncodeLookup(lookup), wait: lookup.Wait, lane: e.waitLane}, &reply)
		e.Pin.Saw(time.Time(reply.Record.UpdatedAt))
		if err != nil || reply.Record.State != api.StatePending || lookup.Wait == left {
			return reply.API(), err
		}
	}
}

// List implements the method of [api.Backend].
func (e *Endpoint) List(ctx context.Context, list api.List) (api.Page, error) {
	var reply httpapi.Page
	err := e.sendJSON(ctx, request{path: "/v1/list", body: httpapi.EncodeList(list), heavy: true, largeReply: true}, &reply)
	return reply.API(), fault.OfRead(err)
}

// Request makes a prepared [api.Request].
func (e *Endpoint) Request(ctx context.Context, r api.Request) (any, error) {
	kind := httpapi.KindOf(r)
	req := request{path: kind.Path, mediaType: httpapi.JSONType, body: httpapi.Marshal(r), heavy: true, largeReply: true}
	if e.Actors != nil {
		req.actor = relay.ActorOf(ctx).Name
	}
	body, err := e.send(ctx, req)
	if err != nil {
		return nil, err
	}
	reply, err := kind.DecodeReply(body)
	if err != nil {
		return nil, e.garbled()
	}
	return reply, nil
}
