package nemesis

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// nodeList is some of a cluster's nodes.
type nodeList []*cluster.Node

func (ns nodeList) String() string {
	var names []string
	for _, n := range ns {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return strings.Join(names, "+")
}

// each applies do to every node, and returns a function that undoes it all in reverse order.
func (ns nodeList) each(do func(*cluster.Node) (undo func())) (undo func()) {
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
func (ns nodeList) to(others nodeList) (links []sim.Link) {
	for _, from := range ns {
		for _, to := range others {
			links = append(links, sim.Link{From: from.Name, To: to.Name})
		}
	}
	return links
}

func (ns nodeList) between(others nodeList) []sim.Link {
	return append(ns.to(others), others.to(ns)...)
}

// injection is one fault in progress.
type injection struct {
	*Nemesis
	*rand.Rand
	ctx          context.Context
	plan         plan
	fault        history.Fault
	writesBefore int

	// nodes has the leader first, and then the others in an order that the seed decides. If there
	// is no leader at the moment, some other node is first.
	nodes    nodeList
	minority int // how many nodes the cluster can lose and keep a quorum
}

func newInjection(ctx context.Context, n *Nemesis, p plan, alone bool) *injection {
	in := &injection{Nemesis: n, Rand: rand.New(rand.NewPCG(p.seed, 0)), ctx: ctx, plan: p, minority: len(n.Cluster.Nodes) / 2}
	in.nodes = shuffled(in.Rand, n.Cluster.Nodes)
	leader, _ := n.Observer.Leader()
	if i := slices.Index(in.nodes, leader); i >= 0 {
		in.nodes[0], in.nodes[i] = in.nodes[i], in.nodes[0]
	}
	in.fault = history.Fault{Kind: p.kind, Variant: p.name, Alone: alone, TakesLeader: p.impact == takesLeader && leader != nil}
	return in
}

// begin records that the fault has taken effect, with a description of it.
func (in *injection) begin(format string, args ...any) {
	in.fault.Began, in.fault.Detail = in.now(), fmt.Sprintf(format, args...)
	in.writesBefore, _ = in.Callers.Writes()
	if in.OnFault != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.OnFault(in.fault)
	}
}

// hold is begin, followed by a wait for the fault's planned time and for progress.
func (in *injection) hold(format string, args ...any) {
	in.begin(format, args...)
	backoff.Sleep(in.ctx, in.plan.lasts)
	in.wantProgress()
}

// wantProgress waits for a new write to succeed, if this is the only fault and it leaves a healthy
// majority, and records a stall if none does. Earlier writes do not count as proof, because they
// may have got through before the fault reached the nodes.
func (in *injection) wantProgress() {
	if in.fault.Alone && in.plan.impact != mayStop && !in.awaitWrites(in.ctx, progressLimit, in.writesBefore+writesInAFault) {
		in.complain("a majority was sound, but writes had not resumed %s later", history.Seconds(in.now()-in.fault.Began))
	}
}

// complain records a lack of progress, unless another fault may be to blame.
func (in *injection) complain(format string, args ...any) {
	if in.fault.Alone {
		in.stalled(in.ctx, fmt.Sprintf("during %s (%s) at %s, ", in.fault.Kind, in.fault.Variant, history.Seconds(in.fault.Began))+fmt.Sprintf(format, args...))
	}
}
