package raftfsm

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

const (
	// To spare the other voters, Confirm probes only the quickest majority. It chooses that
	// majority again after this long.
	quorumLife = 250 * time.Millisecond

	// The quickest majority has this long to answer, plus twice the time that it took when it was
	// chosen. After that, all voters are probed.
	quorumTimeout = 2 * time.Millisecond
)

// quorum is the majority that answered first when all voters were last probed.
type quorum struct {
	voters  []peer.Member
	timeout time.Duration
	chosen  time.Time
}

// Confirm proves that no later term had a leader when it was called, which makes a lookup
// linearizable. The proof is that a majority of the voters report [leaderLog.provenTerm], in answer
// to probes that were sent after the call. If the current term is not yet proven, Confirm commits an
// empty entry instead.
//
// This is a workaround for Raft's VerifyLeader, which proves less. That counts replies to requests
// that were sent before the call (hashicorp/raft v1.7.3, replication.go:100), and replies from
// members without a vote (raft.go:981).
func (l *leaderLog) Confirm() error {
	term := l.provenTerm.Load()
	if term != l.raft.CurrentTerm() {
		now, err := l.Now()
		if err == nil {
			_, err = l.Append(driver.Entry{Version: l.Version(), Stamp: now})
		}
		return err
	}
	voters, began := l.members.Voters(), time.Now()
	needed := members.Majority(len(voters))
	if q := l.quickest.Load(); q != nil && began.Sub(q.chosen) < quorumLife {
		ctx, cancel := context.WithTimeout(context.Background(), q.timeout)
		defer cancel()
		few := slices.DeleteFunc(slices.Clone(voters), func(m peer.Member) bool { return !slices.Contains(q.voters, m) })
		if len(l.agreeOnTerm(ctx, few, term, needed)) == needed {
			return nil
		}
		began = time.Now()
	}
	agreeing := l.agreeOnTerm(context.Background(), voters, term, needed)
	if len(agreeing) < needed {
		return fault.Unavailable("no quorum: %d of %d voters confirm that %s leads", len(agreeing), len(voters), l.self.Name)
	}
	l.quickest.Store(&quorum{agreeing, quorumTimeout + 2*time.Since(began), time.Now()})
	return nil
}

// agreeOnTerm probes the voters, and returns those that report term. It stops once it has enough.
func (l *leaderLog) agreeOnTerm(ctx context.Context, voters []peer.Member, term uint64, enough int) (agreeing []peer.Member) {
	for reply := range l.members.AskIn(ctx, peer.ForLookups, voters) {
		if reply.Err == nil && reply.Report.Term == term {
			agreeing = append(agreeing, reply.From)
			if len(agreeing) == enough {
				break
			}
		}
	}
	return agreeing
}
