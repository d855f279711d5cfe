package engine

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/datadir"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/machine"
	"github.com/onceward/onceward/internal/pipeline"
)

// embedded is the [api.Backend] of a store in this process.
type embedded struct {
	*pipeline.Pipeline
	dir    *datadir.Dir
	closed atomic.Bool
}

func newEmbedded(dir *datadir.Dir, m machine.Machine, latch *fault.Latch, wall func() time.Time) *embedded {
	log := &localLog{machine: m, wall: wall}
	if wall == nil {
		log.wall = time.Now
	}
	_ = log.stamper.Advance(m.Position().Clock) // it was a valid stamp when it was logged
	return &embedded{dir: dir, Pipeline: pipeline.New(pipeline.Config{
		Log: log, Machine: m, Latch: latch, Writers: 1, Readers: runtime.GOMAXPROCS(0),
	})}
}

func (e *embedded) Identity() api.Identity {
	return api.Identity{Cluster: e.dir.Identity().ClusterID, Name: "standalone", Role: api.RoleStandalone}
}

func (e *embedded) Status(context.Context) (api.Status, error) {
	if e.closed.Load() {
		return api.Status{}, fault.Closed()
	}
	id, at := e.Identity(), e.Machine.Position()
	status := api.Status{
		Identity:     id,
		Leader:       id.Name,
		Members:      []api.Member{{Name: id.Name, ID: e.dir.Identity().NodeID, Voter: true}},
		AppliedIndex: at.Index,
		Now:          at.Clock.UTC(),
	}
	_, err := e.Log.Now()
	if err = cmp.Or(e.Latch.Err(), err); err != nil {
		status.Problem = err.Error()
	}
	return status, nil
}

func (e *embedded) StateHash(ctx context.Context, index uint64) (api.StateHash, error) {
	hash, err := e.Hash(ctx, index)
	hash.Name = e.Identity().Name
	return hash, err
}

func (e *embedded) Close() error {
	e.closed.Store(true)
	return e.Latch.Close(func() error {
		e.Pipeline.Close()
		return errors.Join(e.Machine.Close(), e.dir.Close())
	})
}

// localLog is the [pipeline.Log] of a machine that syncs each entry itself.
type localLog struct {
	machine machine.Machine
	wall    func() time.Time
	stamper clock.Stamper
}

func (l *localLog) Now() (clock.Time, error) {
	if err := l.stamper.Advance(clock.Of(l.wall())); err != nil {
		return 0, err
	}
	return l.stamper.Now(), nil
}

func (l *localLog) Append(entry machine.Entry) ([][]api.Result, error) {
	entry.Index = l.machine.Position().Index + 1
	return l.machine.Apply(entry)
}

// Confirm has nothing to do: there is no other copy to fall behind.
func (*localLog) Confirm() error { return nil }
