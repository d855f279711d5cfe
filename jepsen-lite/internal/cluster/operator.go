package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
)

// changeTimeout bounds one request for a change of members.
const changeTimeout = 3 * time.Second

// Remove asks once for the node's removal, and reports whether it is out.
func (o *Observer) Remove(ctx context.Context, n *Node) bool {
	members, err := o.operator.Admin().RemoveMember(ctx, n.Name)
	if err != nil { // an earlier request may have done it
		members, err = o.operator.Admin().Members(ctx)
	}
	return err == nil && !slices.ContainsFunc(members, func(m api.Member) bool { return m.Name == n.Name })
}

// Add asks once for the node's admission, and reports whether it is in.
func (o *Observer) Add(ctx context.Context, n *Node) bool {
	_, err := o.operator.Admin().AddMember(ctx, n.Name, n.spec.PeerAddr)
	if err == nil {
		return true
	}
	members, _ := o.operator.Admin().Members(ctx)
	return slices.ContainsFunc(members, func(m api.Member) bool { return m.Name == n.Name })
}
