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
	policy.Elsewhere = func() bool { return true } // this may be the very node that is to be added or moved
	return resend.Write(ctx, policy, func() ([]api.Member, error) {
		leader, err := n.leader()
		if err != nil {
			return nil, err
		}
		return leader.ChangeMembers(ctx, change)
	})
}

func (n *node) Resume(ctx context.Context) error {
	return n.onLeader(ctx, func(leader executor) error { return leader.Resume(ctx) })
}

// Remembers asks the leader only if it must. A follower that has applied the first entry of
// the current term has all the downtimes that the leader has. Its last entry may be older than
// the caller's answer, so it compares that with its clock.
func (n *node) Remembers(ctx context.Context, seen time.Time) error {
	if r, t := n.replica.Load(), clock.Of(seen); r != nil && r.raft.State() == raft.Follower {
		term, now := r.appliedTerm.Load(), n.clock.Read()
		if term != 0 && term == r.raft.CurrentTerm() && t <= now.Now && !r.machine.WasDown(t) {
			return nil
		}
	}
	return n.onLeader(ctx, func(leader executor) error { return leader.Remembers(ctx, seen) })
}

// onLeader makes a call that has no reply, and is safe to repeat.
func (n *node) onLeader(ctx context.Context, call func(executor) error) error {
	return resend.Do(ctx, n.resend, func() error {
		leader, err := n.leader()
		if err != nil {
			return err
		}
		return call(leader)
	})
}

// Backup writes this node's own state, once that has all that the leader's had.
func (n *node) Backup(ctx context.Context, w *io.PipeWriter) error {
	status, err := resend.Read(ctx, n.resend, func() (api.Status, error) {
		leader, err := n.leader()
		if err == nil { // after a lookup, it has applied all that was answered before
			_, err = leader.Execute(ctx, []api.Op{api.Lookup{Namespace: api.DefaultNamespace, Key: relay.ReadyKey}})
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

// medianGap returns how far most wall clocks are ahead of the store's time, by a leader's
// status. Any one node's may be wrong.
func medianGap(leader api.Status) time.Duration {
	gap := leader.ClockGapSeconds
	if i := slices.IndexFunc(leader.Members, func(m api.Member) bool { return m.Name == leader.Name && m.Health != nil }); i >= 0 {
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
