package nemesis

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// nodes is some of a cluster's.
type nodes []*cluster.Node

func (ns nodes) String() string {
	var names []string
	for _, n := range ns {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return strings.Join(names, "+")
}

// each does one harm to every node.
func (ns nodes) each(do func(*cluster.Node) (undo func())) (undo func()) {
	var undos []func()
	for _, n := range ns {
		undos = append(undos, do(n))
	}
	return func() {
		for _, undo := range slices.Backward(undos) {
			undo()
		}
	}
}

// to returns the links from each of ns to each of others.
func (ns nodes) to(others nodes) (links []cluster.Link) {
	for _, from := range ns {
		for _, to := range others {
			links = append(links, cluster.Link{From: from, To: to})
		}
	}
	return links
}

func (ns nodes) between(others nodes) []cluster.Link { return append(ns.to(others), others.to(ns)...) }

// scene is one fault as it is being done.
type scene struct {
	*Nemesis
	*rand.Rand
	ctx          context.Context
	plan         plan
	fault        history.Fault
	writesBefore int

	// cast has the leader, and then the others in an order of the seed's. If none
	// leads just now, another stands in.
	cast     nodes
	minority int // the most that may be lost
}

func newScene(ctx context.Context, n *Nemesis, p plan, alone bool) *scene {
	s := &scene{Nemesis: n, Rand: rand.New(rand.NewPCG(p.seed, 0)), ctx: ctx, plan: p, minority: len(n.Cluster.Nodes) / 2}
	s.cast = shuffled(s.Rand, n.Cluster.Nodes)
	leader, _ := n.Observer.Leader()
	if i := slices.Index(s.cast, leader); i >= 0 {
		s.cast[0], s.cast[i] = s.cast[i], s.cast[0]
	}
	s.fault = history.Fault{Kind: p.kind, Variant: p.name, Alone: alone, TakesLeader: p.effect == takesLeader && leader != nil}
	return s
}

// begin notes that the fault is in force.
func (s *scene) begin(format string, args ...any) {
	s.fault.Began, s.fault.Detail = s.now(), fmt.Sprintf(format, args...)
	s.writesBefore, _ = s.Callers.Writes()
	if s.OnFault != nil {
		s.OnFault(s.fault)
	}
}

// hold keeps the fault in force for its time.
func (s *scene) hold(format string, args ...any) {
	s.begin(format, args...)
	cluster.Sleep(s.ctx, s.plan.lasts)
	s.wantProgress()
}

// wantProgress waits until writes get through in spite of the fault, if it is
// alone and leaves a sound majority. Those so far do not show it: they may have
// slipped in before the nodes felt it.
func (s *scene) wantProgress() {
	if s.fault.Alone && s.plan.effect != mayStop && !s.awaitWrites(s.ctx, progressLimit, s.writesBefore+writesInAFault) {
		s.stalled(s.ctx, fmt.Sprintf("a majority was sound during %s (%s) at %s, but writes had not resumed %s later",
			s.fault.Kind, s.fault.Detail, history.Seconds(s.fault.Began), history.Seconds(s.now()-s.fault.Began)))
	}
}
