package nemesis

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
)

// cutPower turns the victims off at one instant, in the middle of the first one's work on its disk.
func (in *injection) cutPower(victims nodeList) {
	in.awaitADiskWrite(victims[0])
	kept := in.anyKept()
	defer victims.each(func(n *cluster.Node) func() { return n.LosePower(kept) })()
	in.hold("%s, keeping %s", victims, kept)
}

func (in *injection) anyKept() sim.Kept {
	return shuffled(in.Rand, []sim.Kept{sim.Nothing, sim.Nothing, sim.NewestName, 10, 50, 50, 90, sim.Everything})[0]
}

// awaitADiskWrite returns just before one of the node's writes, which waits until the node is dead.
// A random moment would nearly always find the disk idle, or syncing the log. So half of the time
// only the other files count, which snapshots, flushes and truncations write in quick bursts.
func (in *injection) awaitADiskWrite(node *cluster.Node) {
	var left atomic.Int64
	left.Store(1 + in.Int64N(150))
	anyFile := in.IntN(2) == 0
	ctx, reached := context.WithTimeout(in.ctx, longest)
	defer reached()
	defer node.Simulated.AddFault(func(life context.Context, op errorfs.Op) error {
		counts := anyFile || strings.Contains(op.Path, "/state") || strings.Contains(op.Path, "/snapshots") ||
			strings.Contains(op.Path, ".pebble") && !strings.HasSuffix(op.Path, ".log")
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && counts && left.Add(-1) == 0 {
			reached()
			<-life.Done()
		}
		return nil
	})()
	<-ctx.Done()
}

// cutPowerBehindASlowLeader looks for a write that is answered before a majority has synced it. It
// cuts off so many followers that the rest are only just a majority, stalls the leader's disk, and
// cuts all power just after one write. The followers that had kept up are the last to return, so the
// cluster goes on from whatever the leader had synced.
//
// The write has to be alone, since the next would keep the leader from answering it.
func (in *injection) cutPowerBehindASlowLeader() {
	behind, informed := in.nodes[1:1+in.minority], in.nodes[1+in.minority:]
	wake := in.Cluster.Idle()
	backoff.Sleep(in.ctx, shortest)
	heal := in.Cluster.Network.Harm(sim.Harm{Links: behind.between(in.nodes), Hold: true})
	resume := in.nodes[leader].StallDisk()
	in.Callers.WriteOnce(shortest / 10)
	wake()

	off := func(n *cluster.Node) func() { return n.LosePower(sim.Nothing) }
	defer informed.each(off)()
	on := in.nodes[:1+in.minority].each(off)
	resume()
	heal()
	on()
	in.hold("%s, of which %s stay off", in.nodes, informed)
}

// fillDisk leaves a node's disk with about that many bytes. A node that runs out stops itself, and
// must start again once there is room.
func (in *injection) fillDisk(victim int, free int64) {
	node := in.nodes[victim]
	free += in.Int64N(free)
	defer node.Excuse("no space left on device")()
	node.Simulated.Disk().SetFree(free)
	defer func() { node.Simulated.Disk().SetFree(sim.DiskBytes) }() // a crash may have replaced the disk
	in.hold("%s, with %d KiB free", node.Name, free>>10)
}

// stallReads blocks a node's reads of its state's tables, and leaves its log alone.
func stallReads(n *cluster.Node) (undo func()) {
	return n.Simulated.Stall(func(op errorfs.Op) bool {
		return op.Kind == errorfs.OpFileReadAt && strings.Contains(op.Path, "/state/") && strings.HasSuffix(op.Path, ".sst")
	})
}

// letTimePass has nobody call the cluster for between a minute and most, with each order of
// magnitude equally likely. It first passes each node to down.
func (in *injection) letTimePass(most time.Duration, down func(*cluster.Node) (undo func())) {
	length := time.Duration(math.Pow(most.Minutes(), in.Float64())) * time.Minute
	defer in.nodes.each(down)()
	in.begin("%s", duration.Format(length))
	defer in.Cluster.Idle()()
	backoff.Sleep(in.ctx, length)
}
