package nemesis

import (
	"time"

	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// impact is what a fault may do to a healthy cluster, if no other fault is active.
type impact int

const (
	tolerated   impact = iota // writes go on
	takesLeader               // writes go on under another leader
	mayStop                   // writes may stop until it ends
)

// variant is one way to inject a kind of fault. Its do function injects the fault, keeps it active
// for the planned time, and undoes it.
type variant struct {
	kind   history.FaultKind
	name   string
	impact impact
	do     func(*injection)
}

// These are indexes into [injection.nodes].
const leader, follower = 0, 1

// variants lists every fault that the nemesis can inject.
var variants = []variant{
	{history.Partition, "leader isolated", takesLeader, func(s *injection) { s.split(s.nodes[:1], s.nodes[1:]) }},
	{history.Partition, "minority", tolerated, func(s *injection) { s.split(s.nodes[s.minority+1:], s.nodes[:s.minority+1]) }},
	{history.Partition, "minority with the leader", takesLeader, func(s *injection) { s.split(s.nodes[:s.minority], s.nodes[s.minority:]) }},
	{history.Partition, "bridge", tolerated, func(s *injection) { s.split(s.nodes[:s.minority], s.nodes[s.minority+1:]) }},
	{history.Partition, "one-way, to the leader", takesLeader, func(s *injection) { s.oneWay(s.nodes[1:], s.nodes[:1]) }},
	{history.Partition, "one-way, from the leader", takesLeader, func(s *injection) { s.oneWay(s.nodes[:1], s.nodes[1:]) }},
	{history.Partition, "flapping", mayStop, (*injection).flap},

	{history.Delay, "every link", mayStop, func(s *injection) { s.delay(s.nodes, s.nodes.to(s.nodes), 120*time.Millisecond) }},
	{history.Delay, "the leader's links", mayStop, func(s *injection) { s.delay(s.nodes[:1], s.nodes[:1].between(s.nodes), 500*time.Millisecond) }},

	{history.LostReply, "every client", tolerated, func(s *injection) {
		defer s.Callers.LoseReplies()()
		s.hold("replies lost, requests late")
	}},

	{history.Kill, "leader", takesLeader, func(s *injection) { s.applyTo(s.nodes[:1], (*cluster.Node).Kill) }},
	{history.Kill, "follower", tolerated, func(s *injection) { s.applyTo(s.nodes[1:2], (*cluster.Node).Kill) }},
	{history.Kill, "majority", mayStop, func(s *injection) { s.applyTo(shuffled(s.Rand, s.nodes)[:s.minority+1], (*cluster.Node).Kill) }},
	{history.Kill, "all", mayStop, func(s *injection) { s.applyTo(s.nodes, (*cluster.Node).Kill) }},

	{history.Pause, "leader", takesLeader, func(s *injection) { s.applyTo(s.nodes[:1], (*cluster.Node).Pause) }},
	{history.Pause, "follower", tolerated, func(s *injection) { s.applyTo(s.nodes[1:2], (*cluster.Node).Pause) }},

	{history.Clock, "leader ahead", tolerated, func(s *injection) { s.skew(leader, true) }},
	{history.Clock, "leader behind", tolerated, func(s *injection) { s.skew(leader, false) }},
	{history.Clock, "follower ahead", tolerated, func(s *injection) { s.skew(follower, true) }},
	{history.Clock, "follower behind", tolerated, func(s *injection) { s.skew(follower, false) }},
	{history.Clock, "all stepped", tolerated, func(s *injection) { s.stepAll(false) }},
	{history.Clock, "all stepped, across restarts", tolerated, func(s *injection) { s.stepAll(true) }},

	{history.Snapshot, "receiver killed", tolerated, (*injection).forceSnapshot},
	{history.Snapshot, "receiver and sender killed", mayStop, func(s *injection) {
		// A sender that stayed up would send the snapshot again, and so hide a faulty install.
		s.forceSnapshot()
		defer s.nodes[leader].Kill()()
		cluster.Sleep(s.ctx, shortest)
	}},

	{history.Wipe, "leader", takesLeader, func(s *injection) { s.applyTo(s.nodes[:1], (*cluster.Node).Wipe) }},
	{history.Wipe, "follower", tolerated, func(s *injection) { s.applyTo(s.nodes[1:2], (*cluster.Node).Wipe) }},

	{history.DiskStall, "leader", takesLeader, func(s *injection) { s.applyTo(s.nodes[:1], (*cluster.Node).StallDisk) }},
	{history.DiskStall, "follower", tolerated, func(s *injection) { s.applyTo(s.nodes[1:2], (*cluster.Node).StallDisk) }},

	{history.Member, "leader removed and added", takesLeader, func(s *injection) { s.removeAndAdd(leader, false) }},
	{history.Member, "leader replaced", takesLeader, func(s *injection) { s.removeAndAdd(leader, true) }},
	{history.Member, "follower removed and added", tolerated, func(s *injection) { s.removeAndAdd(follower, false) }},
	{history.Member, "follower replaced", tolerated, func(s *injection) { s.removeAndAdd(follower, true) }},
}

// variantsOf returns the variants of a kind, or just the one named only, if that is not empty.
func variantsOf(kind history.FaultKind, only string) (found []*variant) {
	for i := range variants {
		if variants[i].kind == kind && (only == "" || variants[i].name == only) {
			found = append(found, &variants[i])
		}
	}
	return found
}

// applyTo injects a fault into each victim, holds it, and undoes it.
func (s *injection) applyTo(victims nodeList, do func(*cluster.Node) (undo func())) {
	defer victims.each(do)()
	s.hold("%s", victims)
}

// split cuts the links between two sets of nodes. A node in neither set can still reach both.
func (s *injection) split(one, other nodeList) {
	harm, how := s.cut(one.between(other))
	defer s.Cluster.Network.Harm(harm)()
	s.hold("%s | %s, %s", one, other, how)
}

// cut chooses how links fail: they reset their connections, or silently hold back the bytes.
func (s *injection) cut(links []cluster.Link) (_ cluster.Harm, how string) {
	if s.IntN(3) == 0 {
		return cluster.Harm{Links: links, Reset: true}, "reset"
	}
	return cluster.Harm{Links: links, Hold: true}, "silent"
}

func (s *injection) oneWay(from, to nodeList) {
	defer s.Cluster.Network.Harm(cluster.Harm{Links: from.to(to), Hold: true})()
	s.hold("nothing gets from %s to %s", from, to)
}

// flap isolates one node after another, each for about as long as an election takes to start. It
// begins with the leader, and then picks nodes at random.
func (s *injection) flap() {
	s.begin("one node at a time, from %s", s.nodes[:1])
	for victim := leader; s.ctx.Err() == nil && s.now() < s.fault.Began+s.plan.lasts; victim = s.IntN(len(s.nodes)) {
		harm, _ := s.cut(s.nodes[victim : victim+1].between(s.nodes))
		undo := s.Cluster.Network.Harm(harm)
		cluster.Sleep(s.ctx, time.Duration(150+s.IntN(600))*time.Millisecond)
		undo()
		cluster.Sleep(s.ctx, time.Duration(s.IntN(200))*time.Millisecond)
	}
}

func (s *injection) delay(around nodeList, links []cluster.Link, longest time.Duration) {
	delay := (longest/10 + time.Duration(s.Int64N(int64(longest*9/10)))).Round(time.Millisecond)
	defer s.Cluster.Network.Harm(cluster.Harm{Links: links, Delay: delay})()
	s.hold("up to %s, around %s", delay, around)
}

// stageOperations is fewer than the disk operations that an install makes from the start of any
// stage, so a crash that is set for within this many always happens.
const stageOperations = 20

// forceSnapshot keeps a follower down until the leader has truncated the entries that it needs, and
// then makes it crash while it installs the snapshot. Other faults may prevent any of that, so it
// gives up sooner when they are active.
func (s *injection) forceSnapshot() {
	timeout := 6 * time.Second
	if s.fault.Alone {
		timeout = recoveryLimit
	}
	victim := s.nodes[follower]
	restart := victim.Kill()
	s.begin("%s", victim.Name)
	// The second snapshot from now truncates all that was logged before the first.
	for range 2 {
		_, before := s.Observer.Leader()
		s.await(s.ctx, timeout, func() bool { _, now := s.Observer.Leader(); return now.SnapshotIndex > before.AppliedIndex })
	}
	s.wantProgress()
	crashes := victim.Crashes()
	defer victim.CrashInInstall(faulthook.Stage(s.IntN(faulthook.Stages)), 1+s.IntN(stageOperations))()
	restart()
	s.await(s.ctx, 2*longest, func() bool { return victim.Crashes() > crashes })
}
