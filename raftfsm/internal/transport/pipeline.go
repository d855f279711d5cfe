package transport

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

// appendsInFlight is the most requests that a pipeline has sent and Raft has not had the replies to.
const appendsInFlight = 32

// AppendEntriesPipeline implements [raft.Transport]. Raft asks for a pipeline whenever an append has
// succeeded, and goes back to single appends when that ends.
func (t *Transport) AppendEntriesPipeline(id raft.ServerID, to raft.ServerAddress) (raft.AppendPipeline, error) {
	conn, err := t.NetworkTransport.AppendEntriesPipeline(id, to)
	if err != nil {
		return nil, raft.ErrPipelineReplicationNotSupported // the next append will meet the fault too, and retry
	}
	p := &pipeline{t: t, id: id, conn: conn, sent: make(chan raft.AppendFuture, appendsInFlight)}
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

// pipeline sends appends to one follower without waiting for the replies to earlier ones. On the wire
// they are ordinary appends, so the follower needs to know nothing of it.
//
// It wraps the library's pipeline, for three reasons:
//   - That would pass a reply to Raft before the leader's own copy is durable.
//   - That can deadlock. Raft stops reading replies after the first refusal, while its sender may be
//     blocked until one is read (hashicorp/raft v1.7.3, issue 612). Here a refusal ends the pipeline.
//   - Raft sends one append each time that it is woken (replication.go:492), so a follower that is
//     behind would catch up very slowly. Here a full append ends the pipeline, and Raft then sends
//     single appends for as long as there are entries (replication.go:284).
//
// When a pipeline ends, Raft sends the next append with the next entry, or else within 100 ms.
type pipeline struct {
	t    *Transport
	id   raft.ServerID
	conn raft.AppendPipeline
	sent chan raft.AppendFuture // in order, and before their replies have come

	life    context.Context
	end     context.CancelFunc
	leaving bool // the last append is in sent
}

// AppendEntries never fails, because Raft would then drop the replies that are on their way, and
// read the member's address without its lock (replication.go:521). It queues a refusal instead.
func (p *pipeline) AppendEntries(req *raft.AppendEntriesRequest, _ *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	for part := range parts(req) {
		if p.leaving || p.t.mayAppend() != nil || !p.send(part) {
			p.leave(req)
		}
	}
	if len(req.Entries) == EntriesPerAppend {
		p.leave(req)
	}
	return nil, nil // Raft reads futures only from Consumer (replication.go:520).
}

func (p *pipeline) send(req *raft.AppendEntriesRequest) bool {
	began := time.Now()
	_, err := p.conn.AppendEntries(req, new(raft.AppendEntriesResponse))
	if err == nil {
		p.queue(&pipelined{p: p, req: req, began: began, sent: true})
	}
	return err == nil
}

func (p *pipeline) leave(req *raft.AppendEntriesRequest) {
	if !p.leaving {
		p.leaving = true
		p.queue(&pipelined{p: p, req: req, began: time.Now()})
	}
}

func (p *pipeline) queue(a *pipelined) {
	select {
	case p.sent <- a:
	case <-p.life.Done():
	}
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.sent }

func (p *pipeline) Close() error {
	p.end()
	return p.conn.Close()
}

// pipelined is an append that Raft is given as soon as it has been sent. Raft asks each for its
// response once and in order (replication.go:544), so that call can do the waiting.
type pipelined struct {
	p     *pipeline
	req   *raft.AppendEntriesRequest
	began time.Time
	sent  bool
}

func (a *pipelined) Request() *raft.AppendEntriesRequest { return a.req }
func (a *pipelined) Start() time.Time                    { return a.began }
func (*pipelined) Error() error                          { return nil }

// Response waits for the follower's reply. If there is none, it returns a refusal, on which Raft
// leaves the pipeline and sends again whatever has not been accepted. Raft takes even that for a sign
// of life (replication.go:554), which can delay its stepping down once, but no answer depends on that.
func (a *pipelined) Response() *raft.AppendEntriesResponse {
	p, resp := a.p, new(raft.AppendEntriesResponse)
	defer func() { // accepted may end the goroutine
		if !resp.Success {
			_ = p.Close()
		}
	}()
	if !a.sent {
		return resp
	}
	_ = p.t.replies.pass(p.id, func() error {
		select {
		case replied := <-p.conn.Consumer():
			if err := replied.Error(); err != nil {
				p.t.nextIndex.Delete(p.id)
				return err
			}
			if replied.Response().Success {
				p.t.accepted(p.id, a.req)
			}
			resp = replied.Response()
			return nil
		case <-p.life.Done():
			return p.life.Err()
		}
	})
	return resp
}
