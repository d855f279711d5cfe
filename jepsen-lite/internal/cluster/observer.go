package cluster

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const (
	pollInterval  = 50 * time.Millisecond
	statusTimeout = 500 * time.Millisecond
)

// Observer keeps asking each node for its status, as an operator would.
type Observer struct {
	nodes     []*Node
	transport *http.Transport
	stores    []*api.Store
	operator  *api.Store // a client of all nodes, used to add and remove members
	began     time.Time
	stop      context.CancelFunc
	polling   sync.WaitGroup

	mu         sync.Mutex
	statuses   []api.Status // each node's latest answer, or zero if it did not answer
	terms      []history.Term
	latestTerm uint64
}

// Observe starts polling the nodes of c. The times that it records count from began.
func Observe(c *Cluster, began time.Time) (*Observer, error) {
	o := &Observer{nodes: c.Nodes, transport: remote.NewTransport(c.Dial).Transport, began: began, statuses: make([]api.Status, len(c.Nodes))}
	var addrs []string
	for _, n := range c.Nodes {
		addrs = append(addrs, n.Address)
	}
	var err error
	if o.operator, err = client.Dial(addrs, client.Options{Timeout: changeTimeout, Transport: o.transport}); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, o.stop = context.WithCancel(context.Background())
	for i, n := range c.Nodes {
		store, err := client.Dial([]string{n.Address}, client.Options{Timeout: statusTimeout, Transport: o.transport})
		if err != nil {
			o.Close()
			return nil, err
		}
		o.stores = append(o.stores, store)
		o.polling.Go(func() {
			Until(ctx, func() bool { c.AwaitActive(); o.poll(ctx, i, store); return false })
		})
	}
	return o, nil
}

// Close stops the polling, and returns the leaders that were seen.
func (o *Observer) Close() []history.Term {
	o.stop()
	o.polling.Wait()
	for _, store := range append(o.stores, o.operator) {
		_ = store.Close() // closing a client never fails
	}
	o.transport.CloseIdleConnections()
	return o.terms
}

func (o *Observer) poll(ctx context.Context, i int, store *api.Store) api.Status {
	status, _ := store.Admin().Status(ctx)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.statuses[i], o.latestTerm = status, max(o.latestTerm, status.Term)
	known := func(t history.Term) bool { return t.Number == status.Term && t.Leader == status.Name }
	if status.Role == api.RoleLeader && !slices.ContainsFunc(o.terms, known) {
		o.terms = append(o.terms, history.Term{Number: status.Term, Leader: status.Name, Seen: time.Since(o.began)})
	}
	return status
}

// Leader returns the node that says that it is the leader, or nil if none does. If several do, it
// returns the one with the latest term.
func (o *Observer) Leader() (leader *Node, status api.Status) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, s := range o.statuses {
		if s.Role == api.RoleLeader && s.Term > status.Term {
			leader, status = o.nodes[i], s
		}
	}
	return leader, status
}

// LatestTerm returns the highest term that any node has ever reported.
func (o *Observer) LatestTerm() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latestTerm
}

// Status returns what the node last said.
func (o *Observer) Status(n *Node) api.Status {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.statuses[slices.Index(o.nodes, n)]
}

// Whole asks the nodes afresh, and reports whether all of them are voters and follow the same
// leader. Until that is so, wiping one more disk could destroy a majority.
func (o *Observer) Whole(ctx context.Context) bool {
	var first api.Status
	// Ask each node twice, because the leader may change the members during the first pass.
	for turn := range 2 * len(o.nodes) {
		i := turn % len(o.nodes)
		status := o.poll(ctx, i, o.stores[i])
		if turn == 0 {
			first = status
		}
		sameVoter := func(a, b api.Member) bool { return a.ID == b.ID && a.Voter }
		if status.Leader == "" || status.Leader != first.Leader || status.Term != first.Term ||
			len(status.Members) != len(o.nodes) || !slices.EqualFunc(status.Members, first.Members, sameVoter) {
			return false
		}
	}
	return true
}

// Hashes asks all nodes at once for the hash of their state at index, and returns the answers that
// arrive within the timeout.
func (o *Observer) Hashes(ctx context.Context, index uint64, timeout time.Duration) []api.StateHash {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	hashes := make([]api.StateHash, len(o.stores))
	var asking sync.WaitGroup
	for i, store := range o.stores {
		asking.Go(func() { hashes[i], _ = store.Admin().StateHash(ctx, index) })
	}
	asking.Wait()
	return slices.DeleteFunc(hashes, func(h api.StateHash) bool { return h.Hash == "" })
}

// Until polls done until it returns true. It returns false if ctx ends first.
func Until(ctx context.Context, done func() bool) bool {
	for !done() {
		if !backoff.Sleep(ctx, pollInterval) {
			return false
		}
	}
	return true
}
