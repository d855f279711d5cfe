package nemesis

import (
	"time"

	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// effect is what a fault may do to a sound cluster, if it is the only one.
type effect int

const (
	tolerated   effect = iota // writes go on
	takesLeader               // writes go on under another leader
	mayStop                   // writes may stop until it ends
)

type variant struct {
	kind   history.FaultKind
	name   string
	effect effect
	do     func(*scene)
}

// A victim is given by its place in the cast.
const leader, follower = 0, 1

var variants = []variant{
	{history.Partition, "leader isolated", takesLeader, func(s *scene) { s.split(s.cast[:1], s.cast[1:]) }},
	{history.Partition, "minority", tolerated, func(s *scene) { s.split(s.cast[s.minority+1:], s.cast[:s.minority+1]) }},
	{history.Partition, "minority with the leader", takesLeader, func(s *scene) { s.split(s.cast[:s.minority], s.cast[s.minority:]) }},
	{history.Partition, "bridge", tolerated, func(s *scene) { s.split(s.cast[:s.minority], s.cast[s.minority+1:]) }},
	{history.Partition, "one-way, to the leader", takesLeader, func(s *scene) { s.oneWay(s.cast[1:], s.cast[:1]) }},
	{history.Partition, "one-way, from the leader", takesLeader, func(s *scene) { s.oneWay(s.cast[:1], s.cast[1:]) }},
	{history.Partition, "flapping", mayStop, (*scene).flap},

	{history.Delay, "every link", mayStop, func(s *scene) { s.delay(s.cast, s.cast.to(s.cast), 120*time.Millisecond) }},
	{history.Delay, "the leader's links", mayStop, func(s *scene) { s.delay(s.cast[:1], s.cast[:1].between(s.cast), 500*time.Millisecond) }},

	{history.LostReply, "every client", tolerated, func(s *scene) {
		defer s.Callers.LoseReplies()()
		s.hold("replies lost, requests late")
	}},

	{history.Kill, "leader", takesLeader, func(s *scene) { s.harm(s.cast[:1], (*cluster.Node).Kill) }},
	{history.Kill, "follower", tolerated, func(s *scene) { s.harm(s.cast[1:2], (*cluster.Node).Kill) }},
	{history.Kill, "majority", mayStop, func(s *scene) { s.harm(shuffled(s.Rand, s.cast)[:s.minority+1], (*cluster.Node).Kill) }},
	{history.Kill, "all", mayStop, func(s *scene) { s.harm(s.cast, (*cluster.Node).Kill) }},

	{history.Pause, "leader", takesLeader, func(s *scene) { s.harm(s.cast[:1], (*cluster.Node).Pause) }},
	{history.Pause, "follower", tolerated, func(s *scene) { s.harm(s.cast[1:2], (*cluster.Node).Pause) }},

	{history.Clock, "leader ahead", tolerated, func(s *scene) { s.skew(leader, true) }},
	{history.Clock, "leader behind", tolerated, func(s *scene) { s.skew(leader, false) }},
	{history.Clock, "follower ahead", tolerated, func(s *scene) { s.skew(follower, true) }},
	{history.Clock, "follower behind", tolerated, func(s *scene) { s.skew(follower, false) }},
	{history.Clock, "all stepped", tolerated, func(s *scene) { s.stepAll(false) }},
	{history.Clock, "all stepped, across restarts", tolerated, func(s *scene) { s.stepAll(true) }},

	{history.Snapshot, "receiver killed", tolerated, (*scene).forceSnapshot},
	{history.Snapshot, "receiver and sender killed", mayStop, func(s *scene) {
		// The sender would only send it again, and so mend a botched install.
		s.forceSnapshot()
		defer s.cast[leader].Kill()()
		cluster.Sleep(s.ctx, shortest)
	}},

	{history.Wipe, "leader", takesLeader, func(s *scene) { s.harm(s.cast[:1], (*cluster.Node).Wipe) }},
	{history.Wipe, "follower", tolerated, func(s *scene) { s.harm(s.cast[1:2], (*cluster.Node).Wipe) }},

	{history.DiskStall, "leader", takesLeader, func(s *scene) { s.harm(s.cast[:1], (*cluster.Node).StallDisk) }},
	{history.DiskStall, "follower", tolerated, func(s *scene) { s.harm(s.cast[1:2], (*cluster.Node).StallDisk) }},

	{history.Member, "leader removed and added", takesLeader, func(s *scene) { s.removeAndAdd(leader, false) }},
	{history.Member, "leader replaced", takesLeader, func(s *scene) { s.removeAndAdd(leader, true) }},
	{history.Member, "follower removed and added", tolerated, func(s *scene) { s.removeAndAdd(follower, false) }},
	{history.Member, "follower replaced", tolerated, func(s *scene) { s.removeAndAdd(follower, true) }},
}

func variantsOf(kind history.FaultKind, only string) (found []*variant) {
	for i := range variants {
		if variants[i].kind == kind && (only == "" || variants[i].name == only) {
			found = append(found, &variants[i])
		}
	}
	return found
}

func (s *scene) harm(victims nodes, do func(*cluster.Node) (undo func())) {
	defer victims.each(do)()
	s.hold("%s", victims)
}

// split cuts the links between two sides. A node on neither side is a bridge.
func (s *scene) split(one, other nodes) {
	harm, how := s.cut(one.between(other))
	defer s.Cluster.Network.Harm(harm)()
	s.hold("%s | %s, %s", one, other, how)
}

func (s *scene) cut(links []cluster.Link) (_ cluster.Harm, how string) {
	if s.IntN(3) == 0 {
		return cluster.Harm{Links: links, Reset: true}, "reset"
	}
	return cluster.Harm{Links: links, Hold: true}, "silent"
}

func (s *scene) oneWay(from, to nodes) {
	defer s.Cluster.Network.Harm(cluster.Harm{Links: from.to(to), Hold: true})()
	s.hold("nothing gets from %s to %s", from, to)
}

// flap cuts off the leader, and in between any node, for about as long as an
// election takes to start.
func (s *scene) flap() {
	s.begin("one node at a time, from %s", s.cast[:1])
	for victim := leader; s.ctx.Err() == nil && s.now() < s.fault.Began+s.plan.lasts; victim = s.IntN(len(s.cast)) {
		harm, _ := s.cut(s.cast[victim : victim+1].between(s.cast))
		undo := s.Cluster.Network.Harm(harm)
		cluster.Sleep(s.ctx, time.Duration(150+s.IntN(600))*time.Millisecond)
		undo()
		cluster.Sleep(s.ctx, time.Duration(s.IntN(200))*time.Millisecond)
	}
}

func (s *scene) delay(around nodes, links []cluster.Link, longest time.Duration) {
	delay := (longest/10 + time.Duration(s.Int64N(int64(longest*9/10)))).Round(time.Millisecond)
	defer s.Cluster.Network.Harm(cluster.Harm{Links: links, Delay: delay})()
	s.hold("up to %s, around %s", delay, around)
}

// stageOperations is fewer than an install writes to the disk from the start of any stage.
const stageOperations = 20

// forceSnapshot keeps a follower down until the leader's log has left it behind,
// and then has it crash while it installs the snapshot. Other faults may keep
// any of that from happening, so beside them it soon gives up.
func (s *scene) forceSnapshot() {
	patience := 6 * time.Second
	if s.fault.Alone {
		patience = recoveryLimit
	}
	victim := s.cast[follower]
	restart := victim.Kill()
	s.begin("%s", victim.Name)
	// The second snapshot from now truncates all that was logged before the first.
	for range 2 {
		_, before := s.Observer.Leader()
		s.await(s.ctx, patience, func() bool { _, now := s.Observer.Leader(); return now.SnapshotIndex > before.AppliedIndex })
	}
	s.wantProgress()
	crashes := victim.Crashes()
	defer victim.CrashInInstall(faulthook.Stage(s.IntN(faulthook.Stages)), 1+s.IntN(stageOperations))()
	restart()
	s.await(s.ctx, 2*longest, func() bool { return victim.Crashes() > crashes })
}
