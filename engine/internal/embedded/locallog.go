package embedded

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/engine/internal/timekeeper"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/internal/proto/clock"
)

// localLog is the [pipeline.Log] of the embedded store. It has no storage of its own: it numbers
// each entry and applies it, and the machine syncs the entry to its journal.
type localLog struct {
	machine   *state.Machine
	highWater *disk.HighWater
	clock     *timekeeper.Keeper
	space     *disk.Space
	meters    *metrics.Meters

	appending disk.Mutex
	appended  bool // whether any entry has been appended since the store was opened
}

func openLocalLog(cfg state.Config, keeper *timekeeper.Keeper, meters *metrics.Meters) (_ *localLog, err error) {
	l := &localLog{clock: keeper, space: cfg.Space, meters: meters}
	if err := keeper.Read().Now.Check(); err != nil {
		return nil, err
	}
	cfg.OnSync = func(index uint64) error { return l.highWater.Raise(index) }
	l.machine, err = state.Open(cfg)
	if err != nil {
		return nil, err
	}
	at := l.machine.Position()
	l.highWater, err = disk.OpenHighWater(cfg.FS, cfg.HighWater(), at.Index)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the state in %s: %w", cfg.Dir, err), cfg.Fatal.Close(l.machine.Close))
	}
	keeper.Advance(max(keeper.Read().Now, at.Clock))
	return l, nil
}

func (l *localLog) close() error { return errors.Join(l.machine.Close(), l.highWater.Close()) }

func (l *localLog) Now() (clock.Time, error) { return l.clock.Read().Now, nil }

// Version is the latest, since there is no other replica to wait for.
func (*localLog) Version() rules.Version { return rules.Latest }

func (l *localLog) Append(entry state.Entry) ([][]api.Result, error) {
	l.appending.Lock()
	defer l.appending.Unlock()
	defer l.meters.Synced(time.Now())
	entry.Index, entry.First = l.machine.Position().Index+1, !l.appended
	l.appended = true // This is safe to set early: if the entry fails, the store stops.
	return l.machine.Apply(entry)
}

// Confirm has nothing to do: there is no other copy to fall behind.
func (*localLog) Confirm() error { return nil }

func (l *localLog) NoSpace() (low bool, spared int) {
	reading := l.space.Read()
	return reading.Low, reading.Spared
}
