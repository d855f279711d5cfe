// Package timekeeper tells the store's time on one computer.
//
// A clock that jumps ahead expires keys early, and their effects then run again. A wall clock can
// be stepped at any moment, so the store's time does not follow it. The store's time is set once,
// and then advances by measured elapsed time. A file ties it to the computer's uptime, which
// counts sleep and cannot be set, so that this also holds from one process to the next.
//
// Nothing measures the time during which a computer is switched off. After a reboot the store's
// time is therefore taken from the wall clock, minus however far that was last seen to be ahead.
package timekeeper

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/proto/clock"
)

const (
	file = "clock.json"

	// The wall clock and the process's monotonic clock are read one after the other, and
	// may differ by this much for that reason alone.
	jitter = time.Millisecond

	// The file is rewritten once the time that it implies is off by this much.
	maxFileError = 100 * time.Millisecond
)

// anchor pairs the store's time with what the host's clocks read at the same moment.
type anchor struct {
	Time   clock.Time    `json:"time"`
	BootID string        `json:"boot_id"`
	Uptime time.Duration `json:"uptime"`
	Gap    time.Duration `json:"gap"` // how far the wall clock was ahead of Time
}

// at returns the store's time at a later uptime of the same boot.
func (a anchor) at(uptime time.Duration) clock.Time { return a.Time.Add(uptime - a.Uptime) }

// Keeper is the clock of one data directory. A failure to write its file is a fatal error of the
// store.
type Keeper struct {
	dir   *datadir.Dir
	host  env.Clocks
	fatal *disk.Fatal

	writing disk.Mutex // held across a write of the file, and taken before mu
	saving  disk.Progress

	// The store's time was base at the moment baseAt, by the monotonic clock. A time is always kept
	// with its moment, because the process can be suspended between any two lines.
	mu            sync.Mutex
	base          clock.Time
	baseAt        time.Time // zero until the time is known
	latest, saved anchor    // the newest anchor, and the one that is or is about to be in the file
	unwritten     bool      // whether the holder of mu has changed saved
}

// Open returns the clock of dir. If dir was last used during this boot, the clock carries on from
// there. Otherwise its readings are guesses until Advance or Set is called.
func Open(dir *datadir.Dir, host env.Clocks, fatal *disk.Fatal) (*Keeper, error) {
	k := &Keeper{dir: dir, host: host, fatal: fatal}
	if err := dir.Read(file, &k.saved); err != nil {
		return nil, err
	}
	k.latest = k.saved
	if id, uptime := host.Boot(); id != "" && id == k.saved.BootID && uptime >= k.saved.Uptime {
		k.base, k.baseAt = k.saved.at(uptime), time.Now()
	}
	return k, nil
}

// Inherit prepares the clock of a restored directory, whose records come from a store that was gap
// behind the wall clock. The new store keeps that gap, because catching up would shorten every TTL
// by as much.
func Inherit(dir *datadir.Dir, gap time.Duration) error { return dir.Write(file, anchor{Gap: gap}) }

// Check fails if the file of dir is damaged.
func Check(dir *datadir.Dir) error { return dir.Read(file, new(anchor)) }

// Reading is the store's time and the wall clock's at one moment.
type Reading struct {
	Now      clock.Time // the store's time
	Wall     clock.Time
	Measured bool // if not, Now is only a guess from Wall
}

// Gap returns how far the wall clock is ahead of the store's time.
func (r Reading) Gap() time.Duration { return r.Wall.Sub(r.Now) }

// Read returns the time.
func (k *Keeper) Read() Reading {
	k.mu.Lock()
	defer k.unlock()
	return k.read()
}

// Stalled returns how long a write of the file has been holding up its caller.
func (k *Keeper) Stalled() time.Duration { return k.saving.Stalled() }

// Advance moves the time forward to t if it is behind, and returns the time. If the time was only a
// guess, it becomes t.
func (k *Keeper) Advance(t clock.Time) clock.Time {
	k.mu.Lock()
	defer k.unlock()
	if r := k.read(); !r.Measured || r.Now < t {
		k.set(t, time.Now())
	}
	return k.at(time.Now())
}

// Limit moves the time back, if need be, so that at the given past moment it was no later than t. A
// follower uses it when a probe shows that it is ahead of the leader.
func (k *Keeper) Limit(t clock.Time, moment time.Time) {
	k.mu.Lock()
	defer k.unlock()
	if k.read().Measured && k.at(moment) > t {
		k.set(t, moment)
	}
}

// Set sets the time so that it was t at the given past moment.
func (k *Keeper) Set(t clock.Time, moment time.Time) {
	k.mu.Lock()
	defer k.unlock()
	k.set(t, moment)
}

func (k *Keeper) at(moment time.Time) clock.Time { return k.base.Add(moment.Sub(k.baseAt)) }

func (k *Keeper) read() Reading {
	r := Reading{Wall: clock.Of(k.host.Wall()), Measured: !k.baseAt.IsZero()}
	if !r.Measured {
		r.Now = r.Wall.Add(-max(k.saved.Gap, 0))
		return r
	}
	r.Now = k.at(time.Now())
	if differ(r.Gap(), k.latest.Gap, jitter) {
		// The gap has changed. Either the wall clock was stepped, or the host has slept, which the
		// monotonic clock does not count. The boot-time clock counts sleep, and so tells which.
		// Reading it costs a system call, so it is read only in this case.
		_, uptime := k.host.Boot()
		moment := time.Now()
		r.Now = max(k.at(moment), k.latest.at(uptime))
		k.set(r.Now, moment)
	}
	return r
}

// set makes t the time at moment, takes a new anchor, and notes whether the file is out of date.
func (k *Keeper) set(t clock.Time, moment time.Time) {
	k.base, k.baseAt = t, moment

	// Read the host's clocks after our own. If the process is suspended in between, the anchor
	// makes the store's time lag, which can only lengthen TTLs. The next reading sees that the gap
	// differs, and takes a new anchor.
	k.latest.Time = k.at(time.Now())
	k.latest.BootID, k.latest.Uptime = k.host.Boot()
	k.latest.Gap = clock.Of(k.host.Wall()).Sub(k.latest.Time)
	if k.latest.BootID != k.saved.BootID || k.saved.Time == 0 || differ(k.latest.Gap, k.saved.Gap, maxFileError) ||
		differ(k.latest.Time.Sub(k.saved.Time), k.latest.Uptime-k.saved.Uptime, maxFileError) {
		k.saved, k.unwritten = k.latest, true
	}
}

// unlock releases mu, and then writes the file if the caller has made it out of date. Others can
// read the time meanwhile, since a crash now is no different from one just before the change.
func (k *Keeper) unlock() {
	write := k.unwritten
	k.unwritten = false
	k.mu.Unlock()
	if !write {
		return
	}
	k.saving.Begin()
	defer k.saving.End()
	k.writing.Lock()
	defer k.writing.Unlock()
	k.mu.Lock()
	newest := k.saved
	k.mu.Unlock()
	if err := k.dir.Write(file, newest); err != nil {
		_ = k.fatal.Set(err)
	}
}

func differ(a, b, tolerance time.Duration) bool { return (a - b).Abs() > tolerance }
