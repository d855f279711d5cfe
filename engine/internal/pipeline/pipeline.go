// Package pipeline takes calls to the state machine through a log. The embedded store and a
// cluster's leader run the same pipeline, each on its own implementation of [Log].
//
// Concurrent calls that write are gathered into one entry, and are decided only when that entry is
// applied (write.go). Lookups, and retries of committed keys, skip the log (read.go). So do the
// writes of a namespace that is past a limit (screen.go).
//
// The passing of time, the sweeping of expired records (sweep.go) and other chores (chores.go) go
// through entries too. No record's state therefore depends on anything that a crash or a new leader
// could undo.
package pipeline

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/engine/internal/timekeeper"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/internal/proto/batcher"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Log orders entries, makes them durable, and applies them to the machine.
type Log interface {
	// Now returns the time to stamp on an entry, which never decreases. It fails if this node
	// cannot append at the moment, for example because it is not the leader.
	Now() (clock.Time, error)

	// Append gives the entry its index, and returns its results once it is durable and applied. An
	// error says whether the entry may have been applied all the same.
	Append(state.Entry) ([][]api.Result, error)

	// Confirm returns nil if the local machine has applied every entry that any node answered
	// before this call. A read that follows it is linearizable.
	Confirm() error

	// Version returns the version of the rules for new entries, which never decreases.
	Version() rules.Version

	// NoSpace reports whether any disk that receives the entries is nearly full. If so, spared is the
	// least of their [disk.SpaceReading.Spared].
	NoSpace() (low bool, spared int)
}

// Config says what a pipeline runs on.
type Config struct {
	StoreID string
	Log     Log
	Machine *state.Machine
	Clock   *timekeeper.Keeper
	Fatal   *disk.Fatal
	Logger  *slog.Logger
	Meters  *metrics.Meters
	Space   *disk.Space // of the machine's own disk
	Writers int         // entries in flight
	Readers int         // groups of lookups in flight

	// FarWriters, if set, is how many small entries may be in flight while they have far to go.
	FarWriters int

	// Trailing is how many entries the log always keeps. So many are logged after the order of a scrub,
	// so that the log can drop all that came before.
	Trailing uint64

	// Scrubbed returns each node's [state.Machine.Scrubbed], or [Silent], by its name.
	Scrubbed func(context.Context) map[string]uint64
}

// Pipeline executes the calls of one store. It is safe for concurrent use.
type Pipeline struct {
	Config
	writes, reads *batcher.Batcher
	waiters       waiters
	openCount     cachedCount
	sweeper       sweeper
	refusals      refusalLog

	writesBegun, writesEnded atomic.Uint64 // These count entries, and differ while one is under way.

	// Each of these is a semaphore that limits one kind of slow call; see [runInSlot].
	listing, hashing, backingUp, counting, searching, tasking, screening chan struct{}

	ctx        context.Context // ends when the pipeline closes or fails
	stop       context.CancelCauseFunc
	background sync.WaitGroup
}

// New starts a pipeline.
func New(cfg Config) *Pipeline {
	p := &Pipeline{
		Config:  cfg,
		listing: make(chan struct{}, maxListing), hashing: make(chan struct{}, maxHashing),
		backingUp: make(chan struct{}, maxBackups), counting: make(chan struct{}, 1),
		searching: make(chan struct{}, 1), tasking: make(chan struct{}, 1), screening: make(chan struct{}, 1),
	}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.writes = batcher.New(batcher.Limits{Usual: cfg.Writers, Far: cfg.FarWriters}, p.write)
	p.reads = batcher.New(batcher.Limits{Usual: cfg.Readers}, p.read)
	p.background.Go(p.sweepInBackground)
	p.background.Go(p.choresInBackground)
	cfg.Fatal.Notify(func(err error) {
		p.stop(err)
		p.writes.Abort(err)
		p.reads.Abort(err)
	})
	return p
}

// Execute answers one call, which is a batch of operations; see [api.Backend].
func (p *Pipeline) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	results, err := p.execute(ctx, ops)
	// The machine may hold the same bytes. A server only sends them on, but any other caller may
	// change them. The copy is made here, because one entry can have a gigabyte of answers.
	for i := range results {
		if r := &results[i].Record; len(r.Result) > 0 && !relay.IsRelayed(ctx) {
			r.Result = bytes.Clone(r.Result)
		}
	}
	return results, err
}

func (p *Pipeline) execute(ctx context.Context, ops []api.Op) (results []api.Result, err error) {
	if err := wire.CheckSize(ops); err != nil {
		return nil, err
	}
	p.sweeper.noteCall()
	if !wire.ReadOnly(ops) {
		if err := p.requireVersion(rules.RequiredVersion(ops)); err != nil {
			return nil, err
		}
		results, err = p.replay(ctx, ops)
		if results != nil || err != nil {
			return results, fault.OfRead(err)
		}
		if p.Machine.Watches(ops) {
			return p.logScreened(ctx, ops)
		}
		return p.log(ctx, ops)
	}
	if lookup, ok := wire.Waiting(ops); ok {
		results, err = p.wait(ctx, lookup)
	} else {
		results, err = p.lookUp(ctx, ops)
	}
	return results, fault.OfRead(err)
}

func (p *Pipeline) requireVersion(needs rules.Version) error {
	if has := p.Log.Version(); has < needs {
		return fault.Unavailable("this call needs version %d of the rules, and the cluster has version %d "+
			"until every member is up and runs a release with the newer one", needs, has)
	}
	return nil
}

// Close refuses new calls and waits for those in flight.
func (p *Pipeline) Close() {
	p.stop(fault.ErrClosed)
	p.writes.Close()
	p.reads.Close()
	p.background.Wait()
	drain(p.listing, p.hashing, p.backingUp, p.counting, p.searching, p.tasking, p.screening)
}

// stopped returns the error for a call that was cut short because the pipeline closed or failed.
func (p *Pipeline) stopped() error { return fault.Unavailable("%w", context.Cause(p.ctx)) }
