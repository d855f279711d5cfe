package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

// changeTimeout bounds one request to add or remove a member.
const changeTimeout = 3 * time.Second

// Remove makes one attempt to remove the node from the cluster, and reports whether it is now known
// not to be a member.
func (o *Observer) Remove(ctx context.Context, n *Node) bool {
	members, err := o.operator.Admin().RemoveMember(ctx, n.Name)
	if err != nil { // an earlier attempt may have removed it already
		members, err = o.operator.Admin().Members(ctx)
	}
	return err == nil && !slices.ContainsFunc(members, func(m api.Member) bool { return m.Name == n.Name })
}

// Add makes one attempt to add the node to the cluster, and reports whether it is now known to be a
// member.
func (o *Observer) Add(ctx context.Context, n *Node) bool {
	_, err := o.operator.Admin().AddMember(ctx, n.Name, n.PeerAddress)
	if err == nil {
		return true
	}
	members, _ := o.operator.Admin().Members(ctx)
	return slices.ContainsFunc(members, func(m api.Member) bool { return m.Name == n.Name })
}
