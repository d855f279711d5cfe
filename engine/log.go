package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/diskspace"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/highwater"
	"github.com/onceward/onceward/internal/machine"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/internal/storage"
)

// localLog is the [pipeline.Log] of a machine that syncs each entry itself.
type localLog struct {
	machine machine.Machine
	mark    *highwater.Mark
	latch   *fault.Latch
	space   *diskspace.Watch
	meters  *metrics.Meters
	wall    func() time.Time
	stamper clock.Stamper
}

func openLocalLog(cfg machine.Config, wall func() time.Time, meters *metrics.Meters) (_ *localLog, err error) {
	l := &localLog{latch: cfg.Latch, space: cfg.Space, meters: meters, wall: wall}
	if wall == nil {
		l.wall = time.Now
	}
	if l.machine, err = storage.Open(cfg); err != nil {
		return nil, err
	}
	at := l.machine.Position()
	if l.mark, err = highwater.Open(cfg.FS, cfg.HighWater(), at.Index); err != nil {
		return nil, errors.Join(fmt.Errorf("open the state in %s: %w", cfg.Dir, err), cfg.Latch.Close(l.machine.Close))
	}
	_ = l.stamper.Advance(at.Clock) // it was a valid stamp when it was logged
	return l, nil
}

func (l *localLog) close() error { return errors.Join(l.machine.Close(), l.mark.Close()) }

func (l *localLog) Now() (clock.Time, error) {
	if err := l.stamper.Advance(clock.Of(l.wall())); err != nil {
		return 0, err
	}
	return l.stamper.Now(), nil
}

func (l *localLog) Append(entry machine.Entry) ([][]api.Result, error) {
	defer l.meters.Synced(time.Now())
	entry.Index = l.machine.Position().Index + 1
	results, err := l.machine.Apply(entry)
	if err != nil {
		return nil, err
	}
	if err := l.mark.Raise(entry.Index); err != nil {
		return nil, l.latch.Trip(err)
	}
	return results, nil
}

// Confirm has nothing to do: there is no other copy to fall behind.
func (*localLog) Confirm() error { return nil }

func (l *localLog) NoSpace() bool { return l.space.Read().Low }
