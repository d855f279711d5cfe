package raftfsm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/testing/sim"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// testNode is a node on a simulated computer of its own.
type testNode struct {
	t        *testing.T
	lab      *lab
	computer *sim.Computer
	clock    *sim.Clock
	dir      string
	opts     Options // its Env has only what is to replace the computer's: FS, Lock and MaxVersion
	failure  chan error
	links    sync.Map // of *link, by the address that they lead to
	rejoin   func()   // undoes isolate

	running atomic.Pointer[runningNode] // nil while stopped
}

type runningNode struct {
	*node
	store *api.Store
}

// newNode prepares a node that lists only itself. Its host has its name too, unless that is taken.
func (l *lab) newNode(name string, opts Options, adjust ...func(*Options)) *testNode {
	host := name
	if slices.ContainsFunc(l.nodes, func(n *testNode) bool { return n.computer.Name == host }) {
		host = fmt.Sprint(name, "-", len(l.nodes))
	}
	computer := sim.NewComputer(l.network, host, uint64(len(l.nodes)))
	n := &testNode{t: l.t, lab: l, computer: computer, clock: &computer.Clock, opts: opts, failure: make(chan error, 1), rejoin: func() {}}
	n.opts.Name, n.opts.Peers, n.opts.Timeout = name, map[string]string{name: host + ":7401"}, cmp.Or(opts.Timeout, testkit.Timeout)
	n.opts.Env, n.opts.Insecure = new(*cmp.Or(opts.Env, new(env.Env))), true
	n.opts.Logger = slog.New(slog.NewTextHandler(l.t.Output(), nil)).With("node", host)
	n.opts.OnFailure = func(err error) { n.failure <- err }
	for _, f := range adjust {
		f(&n.opts)
	}
	if n.dir = "/data"; n.hasRealFiles() {
		n.dir = filepath.Join(l.t.TempDir(), name)
	}
	l.nodes = append(l.nodes, n)
	l.t.Cleanup(n.stop)
	return n
}

// list adds the others to the node's peers.
func (n *testNode) list(others cluster) {
	for _, other := range others {
		if other.opts.Name != n.opts.Name {
			n.opts.Peers[other.opts.Name] = other.address()
		}
	}
}

func (n *testNode) address() string    { return n.opts.Peers[n.opts.Name] }
func (n *testNode) replica() *replica  { return n.running.Load().replica.Load() }
func (n *testNode) store() *api.Store  { return n.running.Load().store }
func (n *testNode) admin() *api.Admin  { return n.store().Admin() }
func (n *testNode) id() string         { return n.replica().self.ID }
func (n *testNode) hasRealFiles() bool { return n.opts.Env.FS != nil }

// newProcess returns the options for one run of the node.
func (n *testNode) newProcess() Options {
	opts, process := n.opts, n.computer.Start()
	_, port, _ := net.SplitHostPort(n.address())
	opts.Env, opts.Listener = process.Env, process.Listen(port)
	opts.Env.Dial, opts.Env.MaxVersion = n.throughLinks(process.Dial), n.opts.Env.MaxVersion
	if n.hasRealFiles() {
		opts.Env.FS, opts.Env.Lock = n.opts.Env.FS, n.opts.Env.Lock
	}
	return opts
}

func (n *testNode) start() {
	n.t.Helper()
	opened, err := open(n.dir, n.newProcess())
	must(n.t, err)
	n.running.Store(&runningNode{opened, api.NewStore(opened, api.StoreOptions{Timeout: n.opts.Timeout})})
}

func (n *testNode) wantRefused(part string) {
	n.t.Helper()
	store, err := Open(n.dir, n.newProcess())
	if wantError(n.t, err, part); err == nil {
		_ = store.Close()
	}
}

// stop closes the node, which must go well unless it has failed.
func (n *testNode) stop() {
	if running := n.running.Swap(nil); running != nil {
		if err := running.store.Close(); (err != nil) != (running.fatal.Err() != nil) {
			n.t.Errorf("closing %s: %v", n.opts.Name, err)
		}
	}
}

// crash kills the node. Real files are the exception: it closes those in good order.
func (n *testNode) crash() {
	n.computer.Kill()
	n.stop()
}

// wipe stops the node, and empties its disk.
func (n *testNode) wipe() {
	n.stop()
	n.computer.Wipe()
	must(n.t, n.files().RemoveAll(n.dir))
}

// files returns the file system that holds the node's directory.
func (n *testNode) files() vfs.FS { return cmp.Or[vfs.FS](n.opts.Env.FS, n.computer.Disk()) }

// keepCopy copies the node's directory. Call putBack while the node is stopped.
func (n *testNode) keepCopy() (putBack func()) {
	if n.hasRealFiles() {
		dir := testkit.CopyDir(n.t, n.dir)
		return func() { n.dir = dir }
	}
	copied := n.computer.Disk().Copy()
	return func() { n.computer.Replace(func(*sim.Disk) *sim.Disk { return copied }) }
}

// isLogWrite reports whether op writes entries to the node's log. In Bolt
// that cannot be told from a write of the term or the vote; see pebbleLog.
func (n *testNode) isLogWrite(op errorfs.Op) bool {
	if n.opts.LogStore != Bolt {
		return op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, logFile+".pebble") && strings.HasSuffix(op.Path, ".log")
	}
	return op.Kind == errorfs.OpFileWrite && filepath.Base(op.Path) == logFile
}

// stallLog blocks appends to the node's log, until resume is called or the test ends.
func (n *testNode) stallLog() (resume func()) {
	resume = n.computer.Stall(n.isLogWrite)
	n.t.Cleanup(resume)
	return resume
}

// failDisk makes the operations that match fail, until mend is called.
func (n *testNode) failDisk(matches func(errorfs.Op) bool) (mend func()) {
	return n.computer.AddFault(func(_ context.Context, op errorfs.Op) error {
		if matches(op) {
			return errorfs.ErrInjected
		}
		return nil
	})
}

// isolate breaks and refuses all connections between the node and the other nodes, or stops doing
// so. The test's own connections still reach it.
func (n *testNode) isolate(cut bool) {
	undo := n.rejoin
	defer undo()
	if !cut {
		return
	}
	var links []sim.Link
	for _, other := range n.lab.nodes.without(n) {
		links = append(links, sim.Link{From: n.computer.Name, To: other.computer.Name}, sim.Link{From: other.computer.Name, To: n.computer.Name})
	}
	n.rejoin = n.lab.network.Harm(sim.Harm{Links: links, Reset: true})
}

func (n *testNode) status() api.Status {
	status, err := n.store().Admin().Status(n.t.Context())
	must(n.t, err)
	return status
}

func (n *testNode) awaitProblem(part string) {
	n.t.Helper()
	testkit.Eventually(n.t, n.opts.Name+" reports "+part, func() bool { return strings.Contains(n.status().Problem, part) })
}

func (n *testNode) awaitFailure(part string) {
	n.t.Helper()
	select {
	case err := <-n.failure:
		wantError(n.t, err, part)
	case <-time.After(testkit.Timeout):
		n.t.Fatalf("%s has not failed", n.opts.Name)
	}
}

func (n *testNode) do(op api.Op, want api.Outcome) api.Answer {
	n.t.Helper()
	answer, err := n.store().Do(n.t.Context(), op)
	if err != nil || answer.Outcome != want {
		n.t.Fatalf("%T on %s: got %q, %v; want %s", op, n.opts.Name, answer.Outcome, err, want)
	}
	return answer
}

// markEach writes count keys, in an entry each.
func (n *testNode) markEach(prefix string, count int, want api.Outcome) {
	n.t.Helper()
	for i := range count {
		n.do(api.Mark{Key: fmt.Sprint(prefix, i), Step: fmt.Sprint(prefix, i), Result: []byte(prefix)}, want)
	}
}

// wantUnavailable checks that the node gives op no answer within a second.
func (n *testNode) wantUnavailable(op api.Op) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Second)
	defer cancel()
	answer, err := n.store().Do(ctx, op)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.Unavailable {
		n.t.Errorf("%T on %s: got %q with the record %s, %v; want unavailable", op, n.opts.Name, answer.Outcome, answer.Record.State, err)
	}
}
