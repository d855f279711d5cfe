package nemesis

import (
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/internal/testing/sim"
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

// variants lists the faults that both kinds of run have.
var variants = []variant{
	{history.Partition, "leader isolated", takesLeader, func(in *injection) { in.split(in.nodes[:1], in.nodes[1:]) }},
	{history.Partition, "minority", tolerated, func(in *injection) { in.split(in.nodes[in.minority+1:], in.nodes[:in.minority+1]) }},
	{history.Partition, "minority with the leader", takesLeader, func(in *injection) { in.split(in.nodes[:in.minority], in.nodes[in.minority:]) }},
	{history.Partition, "bridge", tolerated, func(in *injection) { in.split(in.nodes[:in.minority], in.nodes[in.minority+1:]) }},
	{history.Partition, "one-way, to the leader", takesLeader, func(in *injection) { in.oneWay(in.nodes[1:], in.nodes[:1]) }},
	{history.Partition, "one-way, from the leader", takesLeader, func(in *injection) { in.oneWay(in.nodes[:1], in.nodes[1:]) }},
	{history.Partition, "leader silenced for long", takesLeader, (*injection).silenceLeader},
	{history.Partition, "flapping", mayStop, (*injection).flap},

	{history.Delay, "every link", mayStop, func(in *injection) { in.delay(in.nodes, in.nodes.to(in.nodes), 120*time.Millisecond) }},
	{history.Delay, "the leader's links", mayStop, func(in *injection) { in.delay(in.nodes[:1], in.nodes[:1].between(in.nodes), 500*time.Millisecond) }},

	{history.LostReply, "every client", tolerated, func(in *injection) {
		defer in.Callers.LoseReplies()()
		in.hold("replies lost, requests late")
	}},

	{history.Kill, "leader", takesLeader, func(in *injection) { in.applyTo(in.nodes[:1], (*cluster.Node).Kill) }},
	{history.Kill, "follower", tolerated, func(in *injection) { in.applyTo(in.nodes[1:2], (*cluster.Node).Kill) }},
	{history.Kill, "majority", mayStop, func(in *injection) { in.applyTo(shuffled(in.Rand, in.nodes)[:in.minority+1], (*cluster.Node).Kill) }},
	{history.Kill, "all", mayStop, func(in *injection) { in.applyTo(in.nodes, (*cluster.Node).Kill) }},

	{history.Pause, "leader", takesLeader, func(in *injection) { in.applyTo(in.nodes[:1], (*cluster.Node).Pause) }},
	{history.Pause, "follower", tolerated, func(in *injection) { in.applyTo(in.nodes[1:2], (*cluster.Node).Pause) }},

	{history.Clock, "leader ahead", tolerated, func(in *injection) { in.skew(leader, true) }},
	{history.Clock, "leader behind", tolerated, func(in *injection) { in.skew(leader, false) }},
	{history.Clock, "follower ahead", tolerated, func(in *injection) { in.skew(follower, true) }},
	{history.Clock, "follower behind", tolerated, func(in *injection) { in.skew(follower, false) }},
	{history.Clock, "all stepped", tolerated, func(in *injection) { in.stepAll(false) }},
	{history.Clock, "all stepped, across restarts", tolerated, func(in *injection) { in.stepAll(true) }},

	{history.Snapshot, "receiver killed", tolerated, (*injection).forceSnapshot},
	{history.Snapshot, "receiver and sender killed", mayStop, func(in *injection) {
		// A sender that stayed up would send the snapshot again, and so hide a faulty install.
		in.forceSnapshot()
		defer in.nodes[leader].Kill()()
		backoff.Sleep(in.ctx, shortest)
	}},

	{history.Wipe, "leader", takesLeader, func(in *injection) { in.applyTo(in.nodes[:1], (*cluster.Node).Wipe) }},
	{history.Wipe, "follower", tolerated, func(in *injection) { in.applyTo(in.nodes[1:2], (*cluster.Node).Wipe) }},

	{history.DiskStall, "leader", takesLeader, func(in *injection) { in.applyTo(in.nodes[:1], (*cluster.Node).StallDisk) }},
	{history.DiskStall, "follower", tolerated, func(in *injection) { in.applyTo(in.nodes[1:2], (*cluster.Node).StallDisk) }},

	{history.Member, "leader removed and added", takesLeader, func(in *injection) { in.removeAndAdd(leader, false) }},
	{history.Member, "leader replaced", takesLeader, func(in *injection) { in.removeAndAdd(leader, true) }},
	{history.Member, "follower removed and added", tolerated, func(in *injection) { in.removeAndAdd(follower, false) }},
	{history.Member, "follower replaced", tolerated, func(in *injection) { in.removeAndAdd(follower, true) }},

	{history.HeavyLoad, "mass expiry", tolerated, func(in *injection) { in.underLoad(in.expireMany) }},
}

// realVariants lists the faults that only real processes can show. In the simulation there are no
// signals and no limit on files, and computing takes no time.
var realVariants = []variant{
	{history.Kill, "rolling restart", tolerated, (*injection).restartInTurn},
	{history.HeavyLoad, "waiting lookups", tolerated, func(in *injection) { in.underLoad(in.wakeWaiters) }},
	{history.HeavyLoad, "large writes", tolerated, func(in *injection) { in.underLoad(in.writeLarge) }},
}

// simulatedVariants lists the faults that only the simulation can inject.
var simulatedVariants = []variant{
	{history.Delay, "long delays", mayStop, func(in *injection) {
		in.plan.lasts = longLasting
		in.delay(in.nodes[:2], in.nodes[:2].between(in.nodes), 30*time.Second)
	}},
	{history.Delay, "a 200 ms round trip, from a cold start", tolerated, func(in *injection) {
		defer in.Cluster.Network.Harm(sim.Harm{Links: in.nodes.to(in.nodes), Delay: 100 * time.Millisecond})()
		in.nodes.each((*cluster.Node).Kill)()
		in.hold("%s", in.nodes)
	}},

	{history.DiskStall, "leader's reads", tolerated, func(in *injection) { in.applyTo(in.nodes[:1], stallReads) }},
	{history.DiskStall, "follower's reads", tolerated, func(in *injection) { in.applyTo(in.nodes[1:2], stallReads) }},

	{history.PowerLoss, "leader", takesLeader, func(in *injection) { in.cutPower(in.nodes[:1]) }},
	{history.PowerLoss, "follower", tolerated, func(in *injection) { in.cutPower(in.nodes[1:2]) }},
	{history.PowerLoss, "majority", mayStop, func(in *injection) { in.cutPower(shuffled(in.Rand, in.nodes)[:in.minority+1]) }},
	{history.PowerLoss, "all", mayStop, func(in *injection) { in.cutPower(shuffled(in.Rand, in.nodes)) }},
	{history.PowerLoss, "all, behind a slow leader", tolerated, (*injection).cutPowerBehindASlowLeader},

	{history.FullDisk, "leader", takesLeader, func(in *injection) { in.fillDisk(leader, 8<<10) }},
	{history.FullDisk, "follower", tolerated, func(in *injection) { in.fillDisk(follower, 8<<10) }},
	{history.FullDisk, "nearly", mayStop, func(in *injection) { in.fillDisk(in.IntN(len(in.nodes)), 256<<20) }},

	{history.Idle, "running", mayStop, func(in *injection) { in.letTimePass(4*time.Minute, func(*cluster.Node) func() { return func() {} }) }},
	{history.Idle, "killed", mayStop, func(in *injection) { in.letTimePass(30*day, (*cluster.Node).Kill) }},
	{history.Idle, "switched off", mayStop, func(in *injection) {
		in.letTimePass(30*day, func(n *cluster.Node) func() { return n.LosePower(in.anyKept()) })
	}},
}

// variantsOf returns the variants of a kind that a run may inject.
func variantsOf(kind history.FaultKind, setup history.Setup) (found []*variant) {
	lists := [][]variant{variants, realVariants}
	if setup.Simulated {
		lists[1] = simulatedVariants
	}
	for _, list := range lists {
		for i := range list {
			if list[i].kind == kind && (setup.Variant == "" || list[i].name == setup.Variant) {
				found = append(found, &list[i])
			}
		}
	}
	return found
}

// applyTo injects a fault into each victim, holds it, and undoes it.
func (in *injection) applyTo(victims nodeList, do func(*cluster.Node) (undo func())) {
	defer victims.each(do)()
	in.hold("%s", victims)
}

// split cuts the links between two sets of nodes. A node in neither set can still reach both.
func (in *injection) split(one, other nodeList) {
	harm, how := in.cut(one.between(other))
	defer in.Cluster.Network.Harm(harm)()
	in.hold("%s | %s, %s", one, other, how)
}

// cut chooses how links fail: they reset their connections, or silently hold back the bytes.
func (in *injection) cut(links []sim.Link) (_ sim.Harm, how string) {
	if in.IntN(3) == 0 {
		return sim.Harm{Links: links, Reset: true}, "reset"
	}
	return sim.Harm{Links: links, Hold: true}, "silent"
}

func (in *injection) oneWay(from, to nodeList) {
	defer in.Cluster.Network.Harm(sim.Harm{Links: from.to(to), Hold: true})()
	in.hold("nothing gets from %s to %s", from, to)
}

// flap isolates one node after another, each for about as long as an election takes to start. It
// begins with the leader, and then picks nodes at random.
func (in *injection) flap() {
	in.begin("one node at a time, from %s", in.nodes[:1])
	for victim := leader; in.ctx.Err() == nil && in.now() < in.fault.Began+in.plan.lasts; victim = in.IntN(len(in.nodes)) {
		harm, _ := in.cut(in.nodes[victim : victim+1].between(in.nodes))
		undo := in.Cluster.Network.Harm(harm)
		backoff.Sleep(in.ctx, time.Duration(150+in.IntN(600))*time.Millisecond)
		undo()
		backoff.Sleep(in.ctx, time.Duration(in.IntN(200))*time.Millisecond)
	}
}

func (in *injection) delay(around nodeList, links []sim.Link, longest time.Duration) {
	delay := (longest/10 + time.Duration(in.Int64N(int64(longest*9/10)))).Round(time.Millisecond)
	defer in.Cluster.Network.Harm(sim.Harm{Links: links, Jitter: delay})()
	in.hold("up to %s, around %s", delay, around)
}

// stageOperations is fewer than the disk operations that an install makes from the start of any
// stage, so a crash that is set for within this many always happens.
const stageOperations = 20

// forceSnapshot keeps a follower down until the leader has truncated the entries that it needs, and
// then makes it crash while it installs the snapshot. Other faults may prevent any of that, so it
// gives up sooner when they are active.
func (in *injection) forceSnapshot() {
	timeout := 6 * time.Second
	if in.fault.Alone {
		timeout = recoveryLimit
	}
	victim := in.nodes[follower]
	restart := victim.Kill()
	in.begin("%s", victim.Name)
	// The second snapshot from now truncates all that was logged before the first.
	for range 2 {
		_, before := in.Observer.Leader()
		in.await(in.ctx, timeout, func() bool { _, now := in.Observer.Leader(); return now.SnapshotIndex > before.AppliedIndex })
	}
	in.wantProgress()
	crashes := victim.Crashes()
	defer victim.CrashInInstall(faulthook.Stage(in.IntN(faulthook.Stages)), 1+in.IntN(stageOperations))()
	restart()
	in.await(in.ctx, 2*longest, func() bool { return victim.Crashes() > crashes })
}
