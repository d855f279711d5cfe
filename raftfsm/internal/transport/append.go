package transport

import (
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	retryPause = 50 * time.Millisecond

	// maxAppendBytes bounds the entries in one request, unless it carries a single entry.
	maxAppendBytes = 2 << 20
)

// AppendEntries implements [raft.Transport].
func (t *Transport) AppendEntries(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	if isHeartbeat(req) { // Raft sends these from a separate goroutine, which needs no gate
		return t.appendPart(id, to, *req, resp)
	}
	return t.replies.pass(id, func() error { return t.appendInParts(id, to, req, resp) })
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// appendInParts splits the entries into requests that even a slow link can finish within [Timeout].
// Raft bounds an append by its count of entries and not by its size (hashicorp/raft v1.7.3,
// replication.go:618), yet gives it a fixed timeout (net_transport.go:492).
func (t *Transport) appendInParts(
	id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	part := *req
	for rest := req.Entries; ; {
		count := countFitting(rest)
		part.Entries, rest = rest[:count], rest[count:]
		if err := t.appendPart(id, to, part, resp); err != nil || !resp.Success || len(rest) == 0 {
			return err
		}
		part.PrevLogEntry, part.PrevLogTerm = part.Entries[count-1].Index, part.Entries[count-1].Term
	}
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
	id raft.ServerID, to raft.ServerAddress, req raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	// A follower commits up to the end of its own log (hashicorp/raft v1.7.3, raft.go:1568), which
	// may be a stale tail from an earlier term. So it is told to commit no further than this
	// request matches.
	matched := req.PrevLogEntry + uint64(len(req.Entries))
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, matched)

	for {
		if t.cfg.Stalled() {
			return errStalled
		}
		if t.resigned.Load() {
			return errors.New("this node is stopping, and could not commit its last entries")
		}
		err := retryStaleConns(func() error { return t.NetworkTransport.AppendEntries(id, to, &req, resp) })
		switch {
		case isHeartbeat(&req):
			return err
		case err == nil && resp.Success:
			t.nextIndex.Store(id, matched+1)
			// Raft counted this node's copy when StoreLogs returned (raft.go:1274), which may
			// have been before the sync. This reply could complete a quorum, so it has to wait.
			t.cfg.Log.AwaitDurable(matched)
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
