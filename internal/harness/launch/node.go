package launch

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/onceward/onceward/api"
)

// shownLines is how much of a node's log an error carries.
const shownLines = 40

// Node is a member of the cluster, through all the processes that run it in turn.
type Node struct {
	Name string
	Addr string // of its HTTP API
	Dir  string // of its data

	binary  string
	args    []string
	client  *api.Store // of this node alone
	process *process   // nil while it is meant to be down
}

type process struct {
	*exec.Cmd
	exited chan struct{}
}

// Start starts a node that is down, and does not wait for it to be ready.
func (n *Node) Start() error {
	if n.process != nil {
		return fmt.Errorf("%s has been started already", n.Name)
	}
	log, err := os.Create(n.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	p := &process{Cmd: exec.Command(n.binary, n.args...), exited: make(chan struct{})}
	p.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ONCEWARD_") })
	p.Stdout, p.Stderr, p.SysProcAttr = log, log, attributes()

	started := make(chan error)
	go func() {
		// Linux ends the child with the thread that started it, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- p.Start()
		_ = p.Wait() // its state says how it ended
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", n.Name, err)
	}
	n.process = p
	return nil
}

// Stop sends SIGTERM to a running node, and waits for it to end cleanly.
func (n *Node) Stop() error {
	defer n.Kill()
	if err := n.process.Process.Signal(syscall.SIGTERM); err != nil {
		return n.failure("could not be stopped: " + err.Error())
	}
	select {
	case <-n.process.exited:
	case <-time.After(patience):
		return n.failure("did not stop")
	}
	if state := n.process.ProcessState; !state.Success() {
		return n.failure("stopped with " + state.String())
	}
	return nil
}

// Kill sends SIGKILL, unless the node is down, and waits for it to end.
func (n *Node) Kill() {
	if p := n.process; p != nil {
		_ = p.Process.Kill() // it may have ended already
		<-p.exited
		n.process = nil
	}
}

// PID returns the id of a running node's process.
func (n *Node) PID() int { return n.process.Process.Pid }

// Status asks the node for its own view.
func (n *Node) Status(ctx context.Context) (api.Status, error) { return n.client.Admin().Status(ctx) }

// answers tries the port first, since the client backs off from a closed one,
// and would notice late that it had opened.
func (n *Node) answers(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	return n.client.Admin().Ready(ctx)
}

// died returns an error if the node has ended without being told to.
func (n *Node) died() error {
	if n.process == nil {
		return nil
	}
	select {
	case <-n.process.exited:
		return n.failure("ended by itself, with " + n.process.ProcessState.String())
	default:
		return nil
	}
}

func (n *Node) logPath() string { return n.Dir + ".log" }

// failure returns an error with the end of the node's log, or with the start of
// a panic, whose end is the stacks of bystanders.
func (n *Node) failure(what string) error {
	log, err := os.ReadFile(n.logPath())
	if err != nil {
		return fmt.Errorf("%s %s: %w", n.Name, what, err)
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	from := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	})
	if from < 0 {
		from = max(len(lines)-shownLines, 0)
	}
	return fmt.Errorf("%s %s; its log has:\n%s", n.Name, what, strings.Join(lines[from:min(from+shownLines, len(lines))], "\n"))
}
