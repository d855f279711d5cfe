package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/conformance"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// testNode is a member of a cluster in this process. Its connections to the
// others pass over real TCP, through links that a test can cut.
type testNode struct {
	t       *testing.T
	dir     string
	opts    Options
	clock   conformance.Clock
	links   []*link // to it and from it
	failure chan error
	disk    sync.RWMutex // held to stall appends to its log

	running atomic.Pointer[runningNode] // nil while stopped
}

type runningNode struct {
	*node
	store *api.Store
}

type cluster []*testNode

// newCluster prepares three nodes, and starts none. The second keeps its log in Pebble.
func newCluster(t *testing.T, adjust ...func(*Options)) cluster {
	t.Helper()
	var c cluster
	for i, address := range testkit.Addresses(t, 3) {
		name := fmt.Sprint("n", i+1)
		n := &testNode{t: t, dir: filepath.Join(t.TempDir(), name), failure: make(chan error, 1)}
		n.opts = Options{
			Name: name, Peers: map[string]string{name: address}, Timeout: testkit.Timeout,
			Logger:         slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", name),
			OnFailure:      func(err error) { n.failure <- err },
			LogStore:       []LogStore{"", Pebble, Bolt}[i],
			host:           &n.clock,
			beforeLogWrite: func() { n.disk.RLock(); defer n.disk.RUnlock() },
		}
		for _, f := range adjust {
			f(&n.opts)
		}
		c = append(c, n)
	}
	for _, from := range c {
		for _, to := range c.without(from) {
			l := newLink(t, to.address())
			from.opts.Peers[to.opts.Name] = l.address()
			from.links, to.links = append(from.links, l), append(to.links, l)
		}
	}
	t.Cleanup(c.stop)
	return c
}

func startCluster(t *testing.T, adjust ...func(*Options)) cluster {
	t.Helper()
	c := newCluster(t, adjust...)
	c.start()
	return c
}

// oftenSnapshots makes a node truncate its log after about 64 small entries.
func oftenSnapshots(o *Options) { o.SnapshotBytes = 64 * entryOverhead }

// start starts the nodes, and waits until each answers.
func (c cluster) start() {
	for _, n := range c {
		n.start()
	}
	for _, n := range c {
		must(n.t, n.store().Admin().Ready(n.t.Context()))
	}
}

func (c cluster) stop() {
	for _, n := range c {
		n.stop()
	}
}

func (c cluster) without(n *testNode) cluster {
	return slices.DeleteFunc(slices.Clone(c), func(other *testNode) bool { return other == n })
}

// leader waits for one of c to lead.
func (c cluster) leader() *testNode {
	i := -1
	testkit.Eventually(c[0].t, "there is a leader", func() bool {
		i = slices.IndexFunc(c, func(n *testNode) bool { return n.running.Load() != nil && n.status().Role == api.RoleLeader })
		return i >= 0
	})
	return c[i]
}

func (c cluster) follower() *testNode { return c.without(c.leader())[0] }

// wantSameState waits until the nodes have applied the same entries, and
// compares all that each has stored.
func (c cluster) wantSameState() {
	t := c[0].t
	t.Helper()
	hashes := make([]api.StateHash, len(c))
	testkit.Eventually(t, "the nodes are at one index", func() bool {
		for i, n := range c {
			var err error
			if hashes[i], err = n.store().Admin().StateHash(t.Context(), 0); err != nil || hashes[i].Index != hashes[0].Index {
				return false
			}
		}
		return true
	})
	for _, hash := range hashes {
		if hash.Hash != hashes[0].Hash {
			t.Errorf("%+v and %+v differ", hashes[0], hash)
		}
	}
}

func (n *testNode) address() string   { return n.opts.Peers[n.opts.Name] }
func (n *testNode) replica() *replica { return n.running.Load().replica.Load() }
func (n *testNode) store() *api.Store { return n.running.Load().store }

func (n *testNode) start() {
	n.t.Helper()
	opened, err := open(n.dir, n.opts)
	must(n.t, err)
	n.running.Store(&runningNode{opened, api.NewStore(opened, api.StoreOptions{Timeout: n.opts.Timeout})})
}

// stop closes the node, which must go well unless it has failed.
func (n *testNode) stop() {
	if running := n.running.Swap(nil); running != nil {
		if err := running.store.Close(); (err != nil) != (running.fatal.Err() != nil) {
			n.t.Errorf("closing %s: %v", n.opts.Name, err)
		}
	}
}

// crash stops the node without a word to the others.
func (n *testNode) crash() {
	n.isolate(true)
	n.stop()
	n.isolate(false)
}

func (n *testNode) isolate(cut bool) {
	for _, l := range n.links {
		l.setCut(cut)
	}
}

// linkTo returns the link that carries the node's calls to another.
func (n *testNode) linkTo(to *testNode) *link {
	return n.links[slices.IndexFunc(n.links, func(l *link) bool { return l.target == to.address() })]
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}
