package cluster

import (
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/testing/faulthook"
	"github.com/onceward/onceward/internal/testing/sim"
)

// Computer is what a node runs on. Its faults last from one process to the next.
type Computer interface {
	// Launch starts a process, and does not wait for it.
	Launch() (Process, error)
	// Erase empties the disk. No process is running.
	Erase()
	// SkewClock makes the wall clock wrong by offset.
	SkewClock(offset time.Duration) (undo func())
	// StallDisk blocks writes.
	StallDisk() (undo func())
	// CrashInInstall makes the process crash while it installs the next snapshot that it receives.
	// It does so in the given stage, after the given number of file operations.
	CrashInInstall(stage faulthook.Stage, operations int) (undo func())
}

// Process is one run of a node.
type Process interface {
	// Kill ends the process at once.
	Kill()
	// Pause suspends the process. Its peers see silence, and not a refusal.
	Pause() (undo func())
	// Wait waits for the process to end, and says why it did. After a crash that CrashInInstall
	// asked for, that is [faulthook.CrashMessage].
	Wait() (why string)
}

// Node is a member of the cluster. It outlives the processes that run it in turn.
type Node struct {
	Name                 string
	Address, PeerAddress string // of its HTTP API, and of its peer port
	Computer
	Simulated *sim.Computer // for the faults that only the simulation has; nil outside it

	cluster *Cluster

	mu      sync.Mutex
	process Process // nil while the node is down
	kills   int     // the reasons, not yet undone, to keep it down
	crashes int     // crashes that CrashInInstall has caused
	excuse  string  // an exit that mentions this is expected
}

// Revive starts the node, unless it is running or a fault is keeping it down.
func (n *Node) Revive() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.revive()
}

func (n *Node) revive() {
	if n.process != nil || n.kills > 0 {
		return
	}
	p, err := n.Launch()
	if err != nil {
		n.cluster.noteError(err)
		return
	}
	n.process = p
	go n.watch(p)
}

// watch waits for p to end. After a crash that CrashInInstall asked for, it starts the node again.
// Any other exit that no fault caused is recorded for [Cluster.Exits].
func (n *Node) watch(p Process) {
	why := p.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != p { // a fault ended it
		return
	}
	n.process = nil
	switch {
	case why == faulthook.CrashMessage:
		n.crashes++
		n.revive()
	case n.excuse == "" || !strings.Contains(why, n.excuse):
		n.cluster.noteExit(n.Name + " ended by itself: " + why)
	}
}

// Kill ends the process as SIGKILL does, and keeps the node down.
func (n *Node) Kill() (undo func()) { return n.takeDown(Process.Kill) }

// takeDown keeps the node down until every such fault has been undone. It passes the process to end,
// if there is one.
func (n *Node) takeDown(end func(Process)) (undo func()) {
	n.mu.Lock()
	p := n.process
	n.process = nil
	n.kills++
	n.mu.Unlock()
	if p != nil {
		end(p)
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.kills--
		n.revive()
	}
}

// Wipe kills the node, and removes its data.
func (n *Node) Wipe() (undo func()) {
	undo = n.Kill()
	n.Erase()
	return undo
}

// LosePower turns a simulated node off.
func (n *Node) LosePower(kept sim.Kept) (undo func()) {
	// Hold the links first, or the peers would be told that the connections have closed.
	defer n.cluster.Network.Harm(sim.Harm{Links: sim.LinksOf(n.Name), Hold: true})()
	undo = n.Kill()
	n.Simulated.LosePower(kept)
	return undo
}

// Pause suspends the node's process, if it is running.
func (n *Node) Pause() (undo func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return func() {}
	}
	return n.process.Pause()
}

// Excuse lets the node exit by itself, if the reason that it gives contains text. The undo kills the
// process, which may be about to exit, and starts another.
func (n *Node) Excuse(text string) (undo func()) {
	set := func(text string) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.excuse = text
	}
	set(text)
	return func() {
		defer n.Kill()()
		set("")
	}
}

// Crashes returns how many crashes CrashInInstall has caused.
func (n *Node) Crashes() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.crashes
}
