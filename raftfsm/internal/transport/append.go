package transport

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	retryPause = 50 * time.Millisecond

	// EntriesPerAppend is the most that Raft may put in one append. It is low, because each entry is a
	// whole batch of calls.
	EntriesPerAppend = 16

	// maxAppendBytes bounds the entries in one request, unless it carries a single entry.
	maxAppendBytes = 2 << 20
)

// AppendEntries implements [raft.Transport].
func (t *Transport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	if isHeartbeat(req) { // Raft sends these from a separate goroutine, which needs no gate
		return t.appendPart(id, to, req, resp)
	}
	return t.replies.pass(id, func() error {
		for part := range parts(req) {
			if err := t.appendPart(id, to, part, resp); err != nil || !resp.Success {
				return err
			}
		}
		return nil
	})
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// parts yields the requests that are sent in place of req. There is at least one.
//
// Each can be finished within [Timeout] even on a slow link. Raft bounds an append by its count of
// entries and not by its size (hashicorp/raft v1.7.3, replication.go:618), yet gives it a fixed
// timeout (net_transport.go:492).
func parts(req *raft.AppendEntriesRequest) iter.Seq[*raft.AppendEntriesRequest] {
	return func(yield func(*raft.AppendEntriesRequest) bool) {
		for rest := *req; ; {
			part, count := rest, countFitting(rest.Entries)
			part.Entries = rest.Entries[:count]
			// A follower commits up to the end of its own log (raft.go:1568), which may be a stale
			// tail from an earlier term. So it is told to commit no further than this request matches.
			part.LeaderCommitIndex = min(part.LeaderCommitIndex, lastIndexOf(&part))
			if !yield(&part) || count == len(rest.Entries) {
				return
			}
			rest.PrevLogEntry, rest.PrevLogTerm, rest.Entries = lastIndexOf(&part), part.Entries[count-1].Term, rest.Entries[count:]
		}
	}
}

// lastIndexOf returns how far a follower's log matches once it has accepted req.
func lastIndexOf(req *raft.AppendEntriesRequest) uint64 {
	return req.PrevLogEntry + uint64(len(req.Entries))
}

// countFitting returns how many of the entries go in the next request.
func countFitting(entries []*raft.Log) int {
	size := 0
	for i, entry := range entries {
		size += len(entry.Data)
		if size > maxAppendBytes && i > 0 {
			return i
		}
	}
	return len(entries)
}

// appendPart sends one request. Unless that is a heartbeat, it retries an unreachable follower for
// as long as this node leads it. If it returned the error instead, Raft would back off for up to
// ten seconds (hashicorp/raft v1.7.3, replication.go:213), and a follower that had come back would
// be of no use to the quorum for that long.
func (t *Transport) appendPart(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	for {
		if err := t.mayAppend(); err != nil {
			return err
		}
		err := retryStaleConns(func() error { return t.NetworkTransport.AppendEntries(id, to, req, resp) })
		switch {
		case isHeartbeat(req):
			return err
		case err == nil && resp.Success:
			t.accepted(id, req)
			return nil
		case err == nil:
			return nil
		}
		t.nextIndex.Delete(id)
		if !t.leads(id, req.Term) {
			return err
		}
		time.Sleep(retryPause)
	}
}

func (t *Transport) mayAppend() error {
	switch {
	case t.cfg.Stalled():
		return errStalled
	case t.resigned.Load():
		return errors.New("this node is stopping, and could not commit its last entries")
	}
	return nil
}

// accepted must return before Raft hears that the member has accepted req.
func (t *Transport) accepted(id raft.ServerID, req *raft.AppendEntriesRequest) {
	matched := lastIndexOf(req)
	t.nextIndex.Store(id, matched+1)
	// Raft counted this node's copy when StoreLogs returned (hashicorp/raft v1.7.3, raft.go:1274),
	// which may have been before the sync. This reply could complete a quorum, so it has to wait.
	t.cfg.Log.AwaitDurable(matched)
}

// AwaitsSyncOf reports whether the entries can commit only through a follower's reply, which the
// transport holds back until they are durable on this node. If so, the log store may return before
// its sync ends, and the leader sends the entries while it syncs them. Raft alone would do one
// after the other (hashicorp/raft v1.7.3, raft.go:1266).
//
// Call it on Raft's main loop, which is the only place where the role and the voters change.
func (t *Transport) AwaitsSyncOf(entries []*raft.Log) bool {
	r := t.raft.Load()
	if r == nil || r.State() != raft.Leader || slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		return false
	}
	voters := 0
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters++
		}
	}
	return voters > 1
}

// leads reports whether this node still leads the member in that term.
func (t *Transport) leads(id raft.ServerID, term uint64) bool {
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term &&
		slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id })
}
