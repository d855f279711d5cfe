package raftfsm

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/resend"
)

func (n *node) ChangeMembers(ctx context.Context, change membership.Change) ([]api.Member, error) {
	policy := n.resend
	// A remote caller should try another node: this may be the one that is to be added or moved.
	policy.Elsewhere = func() bool { return true }
	return resend.Write(ctx, policy, func() ([]api.Member, error) {
		return toLeader(n, func(leader executor) ([]api.Member, error) { return leader.ChangeMembers(ctx, change) })
	})
}

func (n *node) Resume(ctx context.Context) error {
	return n.onLeader(ctx, func(leader executor) error { return leader.Resume(ctx) })
}

// Remembers checks that the store has not forgotten a write that it made at the time seen. A
// follower can usually say yes by itself: once it has applied an entry of the current term, it
// knows every downtime that the leader knows. Its last entry may be older than seen, so it compares
// seen with its clock instead. In any doubt it asks the leader.
func (n *node) Remembers(ctx context.Context, seen time.Time) error {
	r, t := n.replica.Load(), clock.Of(seen)
	if r != nil && r.raft.State() == raft.Follower {
		term, now := r.appliedTerm.Load(), n.clock.Read()
		if term != 0 && term == r.raft.CurrentTerm() && t <= now.Now && !r.machine.WasDown(t) {
			return nil
		}
	}
	return n.onLeader(ctx, func(leader executor) error { return leader.Remembers(ctx, seen) })
}

// onLeader makes a call on the leader, and resends it as needed. The call must be safe to repeat.
func (n *node) onLeader(ctx context.Context, call func(executor) error) error {
	return resend.Do(ctx, n.resend, func() error {
		_, err := toLeader(n, func(leader executor) (any, error) { return nil, call(leader) })
		return err
	})
}

// Backup writes this node's own state, once the node has applied everything that the leader had
// applied when the call began.
func (n *node) Backup(ctx context.Context, w *io.PipeWriter) error {
	status, err := resend.Read(ctx, n.resend, func() (api.Status, error) {
		leader, err := n.leader()
		if err == nil { // A list logs the time, so the leader has every earlier write, and the backup is dated now.
			_, err = leader.List(ctx, api.List{Namespace: api.DefaultNamespace, Prefix: relay.ReadyKey, Limit: 1})
		}
		if err != nil {
			return api.Status{}, err
		}
		return leader.Status(ctx)
	})
	if err != nil {
		return err
	}
	r := n.replica.Load()
	return r.pipeline.Backup(ctx, status.AppliedIndex, backup.Head{Cluster: r.cluster, ClockGap: medianGap(status)}, w)
}

// medianGap returns how far the members' median wall clock is ahead of the store's time, given the
// leader's status. It uses the median because any one node's clock may be wrong.
func medianGap(leader api.Status) time.Duration {
	gap := leader.ClockGapSeconds
	i := slices.IndexFunc(leader.Members, func(m api.Member) bool { return m.Name == leader.Name && m.Health != nil })
	if i >= 0 {
		gap -= leader.Members[i].Health.ClockOffsetSeconds
	}
	return time.Duration(gap * float64(time.Second))
}

func (n *node) StateHash(ctx context.Context, index uint64) (api.StateHash, error) {
	r, err := n.joined()
	if err != nil {
		return api.StateHash{}, err
	}
	hash, err := r.pipeline.Hash(ctx, index)
	hash.Name = n.opts.Name
	return hash, err
}
