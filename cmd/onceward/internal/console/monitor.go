package console

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/cmd/onceward/internal/health"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/fault"
)

const (
	pollInterval  = time.Second
	quorumTimeout = 2 * time.Second // An election takes less.
)

// snapshot is what the nodes said at one poll. It never changes once it is published.
type snapshot struct {
	At      time.Time
	Nodes   []health.Node
	Status  api.Status  // the leader's, or else that of any node that answered
	Outage  *api.Error  // why no quorum answers
	Caller  *api.Caller // It is kept from an earlier poll while no node answers.
	Traffic traffic
}

// Reached reports whether any node answered.
func (s *snapshot) Reached() bool { return s.Status.Role != "" }

// May reports whether the operator has a role. It only decides what a page offers, since the store checks each call.
func (s *snapshot) May(role access.Role) bool {
	return s.Caller == nil || access.Role(s.Caller.Role).Includes(role)
}

// permitted returns the namespace that was chosen, or else those that the operator is limited to. None means all.
func (s *snapshot) permitted(chosen string) []string {
	if chosen != "" {
		return []string{chosen}
	} else if s.Caller != nil {
		return s.Caller.Namespaces
	}
	return nil
}

// monitor polls the nodes for all pages. It starts with the first page, so a console that nobody opens costs nothing.
type monitor struct {
	target  Target
	start   func()
	current atomic.Pointer[snapshot]
	running sync.WaitGroup
}

func newMonitor(ctx context.Context, target Target) *monitor {
	m := &monitor{target: target}
	m.current.Store(new(snapshot))
	m.start = sync.OnceFunc(func() {
		m.poll(ctx)
		m.running.Go(func() { backoff.Every(ctx, pollInterval, nil, func() { m.poll(ctx) }) })
	})
	return m
}

func (m *monitor) latest() *snapshot {
	m.start()
	return m.current.Load()
}

func (m *monitor) poll(ctx context.Context) {
	last, s := m.current.Load(), &snapshot{At: time.Now()}
	var asking sync.WaitGroup
	var stores []*api.Store
	readings := make([]*reading, len(m.target.nodes))
	for i, n := range m.target.nodes {
		s.Nodes, stores = append(s.Nodes, health.Node{Address: n.address}), append(stores, n.store)
		asking.Go(func() {
			if all, err := n.metrics(ctx); err == nil { // The node's status says what is wrong otherwise.
				readings[i] = readingOf(all, time.Now())
			}
		})
	}
	asking.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
		defer cancel()
		if _, err := m.target.Store.Admin().Members(ctx); err != nil { // Unlike Ready, this adds no operation to the charts.
			s.Outage = fault.From(err)
		}
	})
	health.Ask(ctx, s.Nodes, stores)
	asking.Wait()

	s.Status = slices.MaxFunc(s.Nodes, func(a, b health.Node) int { return knowledge(a) - knowledge(b) }).Status
	s.Caller = cmp.Or(s.Status.Caller, last.Caller)
	s.Traffic = last.Traffic.with(readings, s.At)
	m.current.Store(s)
}

// knowledge ranks a node by how much it can say of the others.
func knowledge(n health.Node) int {
	switch {
	case slices.ContainsFunc(n.Members, func(m api.Member) bool { return m.Health != nil }):
		return 2
	case n.Role != "":
		return 1
	}
	return 0
}
