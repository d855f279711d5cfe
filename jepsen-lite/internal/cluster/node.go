package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/faulthook"
)

// Node is a member of the cluster. It outlives the processes that run it in turn.
type Node struct {
	Name    string
	Address string // the address of the node's HTTP API

	spec    launch.Spec
	cluster *Cluster

	mu      sync.Mutex
	process *launch.Process // nil while the node is down
	kills   int             // calls of Kill that have not been undone
	crashes int             // crashes that CrashInInstall has caused
}

// Revive starts the node, unless it is running or a Kill is keeping it down.
func (n *Node) Revive() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.revive()
}

func (n *Node) revive() {
	if n.process != nil || n.kills > 0 {
		return
	}
	p, err := n.spec.Launch()
	if err != nil {
		n.cluster.noteError(err)
		return
	}
	n.process = p
	go n.watch(p)
}

// watch waits for p to end. After a crash that CrashInInstall asked for, it starts the node again.
// Any other exit that Kill did not cause is recorded for [Cluster.Exits].
func (n *Node) watch(p *launch.Process) {
	state := p.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != p { // Kill ended it
		return
	}
	n.process = nil
	output, err := p.Output()
	n.cluster.noteError(err)
	if strings.Contains(output, faulthook.CrashMessage) {
		n.crashes++
		n.revive()
		return
	}
	n.cluster.noteExit(fmt.Sprintf("%s ended by itself (%s): %.400s", n.Name, state, launch.Excerpt(output, 1)))
}

// Kill sends SIGKILL, and keeps the node down until every Kill has been undone.
func (n *Node) Kill() (undo func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kills++
	if n.process != nil {
		n.process.Kill()
		n.process = nil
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
	n.cluster.noteError(os.RemoveAll(n.spec.Dir))
	return undo
}

// Pause suspends the node's process, if it is running. The kernel still accepts connections on its
// behalf, so its peers see silence and not a refusal.
func (n *Node) Pause() (undo func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.process
	if p == nil {
		return func() {}
	}
	setPaused := func(paused bool) {
		if err := p.SetPaused(paused); err != nil && !errors.Is(err, os.ErrProcessDone) {
			n.cluster.noteError(err)
		}
	}
	setPaused(true)
	return func() { setPaused(false) }
}

// SkewClock makes the node's wall clock wrong by offset.
func (n *Node) SkewClock(offset time.Duration) (undo func()) {
	return n.setHook(faulthook.Clock, offset.String())
}

// StallDisk blocks the node's writes.
func (n *Node) StallDisk() (undo func()) { return n.setHook(faulthook.Stall, "") }

// CrashInInstall makes the node kill itself while it installs the next snapshot that it receives.
// It does so in the given stage, after the given number of file operations. The node is then
// started again at once.
func (n *Node) CrashInInstall(stage faulthook.Stage, operations int) (undo func()) {
	return n.setHook(faulthook.Crash, fmt.Sprint(stage, operations))
}

// Crashes returns how many crashes CrashInInstall has caused.
func (n *Node) Crashes() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.crashes
}

// setHook writes the file, beside the node's directory, that turns on one of its fault hooks. The
// file is renamed into place so that the node never reads half of it.
func (n *Node) setHook(suffix, text string) (undo func()) {
	path := n.spec.Dir + suffix
	n.cluster.noteError(errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
	return func() {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			n.cluster.noteError(err)
		}
	}
}
