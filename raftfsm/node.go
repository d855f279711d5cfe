package raftfsm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/resend"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// Open starts a node on dir, creating it if dir is missing or empty, and returns
// its Store. It does not wait for the other nodes, which may start in any order;
// a new cluster forms once all of them are up. [api.Admin.Ready] tells when
// calls are answered.
//
// Closing the Store stops the node. A leader first hands its place over.
func Open(dir string, opts Options) (*api.Store, error) {
	n, err := open(dir, opts)
	if err != nil {
		if opts.Listener != nil {
			_ = opts.Listener.Close()
		}
		return nil, err
	}
	return api.NewStore(n, api.StoreOptions{Timeout: n.opts.Timeout}), nil
}

// node is the [api.Backend] of one node of a cluster. A node with an empty directory starts out
// uninitialised: it knows no cluster, and has no replica until discovery finds one.
type node struct {
	opts    Options
	dir     *datadir.Dir
	members *members.Node
	process uint64 // a random number that identifies this run of the node
	fatal   *disk.Fatal
	clock   *driver.Timekeeper
	network *peer.Network
	space   *disk.Space
	meters  *metrics.Meters
	resend  resend.Policy
	waiters driver.Waiters

	replica atomic.Pointer[replica]   // nil until the node has joined
	heard   atomic.Pointer[time.Time] // when the node last heard from a leader, or else started or joined

	life       context.Context // ends when the node closes or fails
	end        context.CancelCauseFunc
	background sync.WaitGroup
}

func open(path string, opts Options) (*node, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	dir, err := openDir(path, &opts)
	if err != nil {
		return nil, err
	}
	fatal := disk.NewFatal()
	keeper, err := driver.OpenTimekeeper(dir, opts.Env.Clocks, fatal)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	n := &node{opts: opts, dir: dir, process: opts.Env.Random(), fatal: fatal, clock: keeper, meters: metrics.New(opts.Metrics)}
	n.heard.Store(new(time.Now()))
	n.life, n.end = context.WithCancelCause(context.Background())
	n.members, err = members.Open(n.life, members.Config{
		Dir: dir, Name: opts.Name, Peers: opts.Peers, NoBootstrap: opts.NoBootstrap, ClientAddress: opts.ClientAddress, MaxVersion: opts.maxVersion(),
		Wall: opts.Env.Clocks.Wall, Scale: opts.scale(), Fatal: fatal, Logger: opts.Logger,
		Initialise: n.initialise, Start: n.startReplica, Manager: n.manager,
	})
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	listener, err := opts.listen()
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	n.space = disk.WatchSpace(opts.Env.FS, path, opts.MinFreeBytes, opts.Logger)
	n.resend = resend.Policy{Life: n.life, Elsewhere: func() bool { return n.members.IsOutsider() || n.isCutOff() }}
	n.network = n.members.Listen(listener, opts.Env.Dial, opts.TLS)

	err = n.meters.Register(n.Status)
	if err == nil && dir.Identity().ClusterID != "" {
		err = n.members.Rejoin()
	}
	if err != nil {
		_ = n.Close()
		return nil, err
	}
	n.fatal.Notify(n.halt)
	n.fatal.Notify(opts.OnFailure)
	n.background.Go(func() { backoff.Every(n.life, members.DiscoveryInterval, nil, n.members.Discover) })
	return n, nil
}

// openDir opens the data directory. It fails if the directory belongs to another node, or has
// another log store than the options ask for.
func openDir(path string, opts *Options) (*datadir.Dir, error) {
	dir, err := datadir.Open(opts.Env, path, datadir.Cluster)
	if err != nil {
		return nil, err
	}
	id := dir.Identity()
	switch {
	case id.ClusterID == "":
		return dir, nil
	case id.Name != opts.Name:
		err = fmt.Errorf("%s belongs to the node %s, not to %s; use that name, or give each node a directory of its own",
			path, id.Name, opts.Name)
	case !LogStore(id.LogStore).known():
		err = fmt.Errorf("%s has the log store %.40q; use a newer onceward", path, id.LogStore)
	case opts.LogStore != "" && opts.LogStore != LogStore(id.LogStore):
		err = fmt.Errorf("%s has the log store %s, not %s; leave that setting out, or empty the directory, and the node joins as a new member",
			path, id.LogStore, opts.LogStore)
	default:
		return dir, nil
	}
	return nil, errors.Join(err, dir.Close())
}

// manager returns nil until the node has joined.
func (n *node) manager() *members.Manager {
	if r := n.replica.Load(); r != nil {
		return r.members
	}
	return nil
}

// halt runs after a fatal error. It takes the node out of its cluster at once, as a crash would.
func (n *node) halt(err error) {
	n.opts.Logger.Error("the node has stopped", "error", err)
	n.end(err)
	n.network.Close()
	if r := n.replica.Load(); r != nil {
		r.stopRaft()
	}
}

func (n *node) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	return n.meters.Call(ops, func() ([]api.Result, error) {
		return n.resend.Execute(ctx, ops, func(ops []api.Op) ([]api.Result, error) { return n.executeOnce(ctx, ops) })
	})
}

func (n *node) List(ctx context.Context, list api.List) (api.Page, error) {
	return resend.Read(ctx, n.resend, func() (api.Page, error) {
		return toLeader(n, func(leader executor) (api.Page, error) { return leader.List(ctx, list) })
	})
}

func (n *node) Request(ctx context.Context, request api.Request) (any, error) {
	return resend.Request(ctx, n.resend, request, func() (any, error) {
		return toLeader(n, func(leader executor) (any, error) { return leader.Request(ctx, request) })
	})
}

// toLeader makes one attempt at a call on the current leader.
func toLeader[T any](n *node, call func(executor) (T, error)) (none T, _ error) {
	leader, err := n.leader()
	if err != nil {
		return none, err
	}
	return call(leader)
}

// executor is the leader as a node sees it: either the node itself, or a connection to another.
type executor interface {
	Execute(context.Context, []api.Op) ([]api.Result, error)
	List(context.Context, api.List) (api.Page, error)
	Request(context.Context, api.Request) (any, error)
	ChangeMembers(context.Context, membership.Change) ([]api.Member, error)
	Status(context.Context) (api.Status, error)
	Resume(context.Context) error
	Remembers(context.Context, time.Time) error
}

// joined returns the replica, or an error that says why there is none yet.
func (n *node) joined() (*replica, error) {
	if r := n.replica.Load(); r != nil {
		return r, nil
	}
	return nil, fault.Unavailable("%s has not joined a cluster yet: %s", n.opts.Name, n.members.Trouble())
}

// leader returns where to send a call, or an error that says why there is no leader.
func (n *node) leader() (executor, error) {
	r, err := n.joined()
	if err != nil {
		return nil, err
	}
	leader := r.members.Leader()
	switch leader {
	case peer.Member{}:
		return nil, fault.Unavailable("%s knows no leader: %s", n.opts.Name, n.members.Trouble())
	case r.self:
		return r.leaderSide, nil
	default:
		return r.forwarder.to(leader)
	}
}

func (n *node) Close() error {
	n.end(fault.ErrClosed)
	n.meters.Unregister()
	return n.fatal.Close(func() (err error) {
		n.background.Wait()
		if r := n.replica.Load(); r != nil {
			err = r.close()
		}
		n.network.Close()
		n.members.Save()
		return errors.Join(err, n.dir.Close())
	})
}
