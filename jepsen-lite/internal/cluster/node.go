package cluster

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/testing/faulthook"
)

// Node is a member, through all the processes that run it in turn.
type Node struct {
	Name    string
	Address string // of its HTTP API

	peerAddress string // its own, with no relay

	cluster *Cluster
	binary  string
	args    []string
	dir     string
	log     *os.File

	mu      sync.Mutex
	process *process // nil while it is down
	kills   int      // that have yet to be undone
	crashes int      // that it was told to have, and has had
}

type process struct {
	*exec.Cmd
	logStart int64
	exited   chan struct{}
}

// Revive starts the node, unless it is running or is being kept down.
func (n *Node) Revive() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.revive()
}

func (n *Node) revive() {
	if n.process != nil || n.kills > 0 {
		return
	}
	p := &process{Cmd: exec.Command(n.binary, n.args...), exited: make(chan struct{})}
	p.logStart, _ = n.log.Seek(0, io.SeekEnd)
	p.Stdout, p.Stderr, p.SysProcAttr = n.log, n.log, processAttributes()
	// The user's own settings are for their own store.
	p.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ONCEWARD_") })
	if err := p.Start(); err != nil {
		n.cluster.check(err)
		return
	}
	n.process = p
	go n.watch(p)
}

func (n *Node) watch(p *process) {
	_ = p.Wait() // its state says how it ended
	close(p.exited)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != p { // it was killed
		return
	}
	n.process = nil
	output := n.logFrom(p.logStart)
	if strings.Contains(output, faulthook.CrashMessage) {
		n.crashes++
		n.revive()
		return
	}
	n.cluster.noteExit(fmt.Sprintf("%s ended by itself (%s): %.400s", n.Name, p.ProcessState, lastWords(output)))
}

// lastWords returns the line that best says why a process ended.
func lastWords(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if i := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	}); i >= 0 {
		return lines[i]
	}
	return lines[len(lines)-1]
}

func (n *Node) logFrom(offset int64) string {
	text, err := os.ReadFile(n.log.Name())
	n.cluster.check(err)
	return string(text[min(offset, int64(len(text))):])
}

// Kill sends SIGKILL, and keeps the node down.
func (n *Node) Kill() (undo func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kills++
	if p := n.process; p != nil {
		n.process = nil
		_ = p.Process.Kill() // it may have just crashed
		<-p.exited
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
	n.cluster.check(os.RemoveAll(n.dir))
	return undo
}

// Pause stops the node's process, if it has one. The system goes on accepting
// connections for it.
func (n *Node) Pause() (undo func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.process
	pause := func(paused bool) {
		if p == nil {
			return
		}
		if err := setPaused(p.Process, paused); !errors.Is(err, os.ErrProcessDone) {
			n.cluster.check(err)
		}
	}
	pause(true)
	return func() { pause(false) }
}

// SkewClock makes the node's wall clock wrong by offset.
func (n *Node) SkewClock(offset time.Duration) (undo func()) {
	return n.hook(faulthook.Clock, offset.String())
}

// StallDisk blocks the node's writes.
func (n *Node) StallDisk() (undo func()) { return n.hook(faulthook.Stall, "") }

// CrashInInstall has the node kill itself, that many operations on its files into
// that stage of the next snapshot that it receives. It is started again at once.
func (n *Node) CrashInInstall(stage faulthook.Stage, operations int) (undo func()) {
	return n.hook(faulthook.Crash, fmt.Sprint(stage, operations))
}

// Crashes returns how often CrashInInstall has had its effect.
func (n *Node) Crashes() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.crashes
}

func (n *Node) hook(suffix, text string) (undo func()) {
	path := n.dir + suffix
	n.cluster.check(errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
	return func() {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			n.cluster.check(err)
		}
	}
}
