package raftfsm

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/resend"
)

const catchUpPoll = 5 * time.Millisecond

// CaughtUp waits until this node has applied what the leader had applied when the call began, and
// then checks that the node votes. By then its log has every change of members that had committed.
//
// It does not go by the leader's last health check, which may describe this node's previous run.
func (n *node) CaughtUp(ctx context.Context) error {
	leader, err := resend.Read(ctx, n.resend, func() (api.Status, error) {
		return toLeader(n, func(leader executor) (api.Status, error) { return leader.Status(ctx) })
	})
	if err != nil {
		return err
	}
	r := n.replica.Load()
	for applied := r.appliedIndex(); applied < leader.AppliedIndex; applied = r.appliedIndex() {
		if !backoff.Sleep(ctx, catchUpPoll) {
			return fault.Unavailable("%s is catching up, %d entries behind", n.opts.Name, leader.AppliedIndex-applied)
		}
	}
	return r.members.CheckVote()
}
