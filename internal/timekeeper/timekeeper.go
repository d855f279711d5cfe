// Package timekeeper tells the store's time on one machine.
//
// A clock that jumps ahead expires keys early, and so repeats their effects. A wall
// clock can be stepped at any moment, so the store's time does not follow it. It is
// set once, and then advances by the time that the machine measures to have passed.
// A file ties it to the machine's boot-time clock, so that this holds from one
// process to the next.
//
// Nothing measures the time during which a machine is down. After a reboot the wall
// clock is therefore believed, less whatever it was last seen to be ahead.
package timekeeper

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/clock"
	"github.com/onceward/onceward/internal/datadir"
	"github.com/onceward/onceward/internal/fault"
)

const (
	file = "clock.json"

	// The wall clock and the process's monotonic clock are read one after the other, and
	// may differ by this much for that reason alone.
	jitter = time.Millisecond

	// The file is written again once it is wrong by this much.
	maxFileError = 100 * time.Millisecond
)

// anchor is the store's time at one moment, beside the machine's clocks.
type anchor struct {
	Time   clock.Time    `json:"time"`
	BootID string        `json:"boot_id"`
	Uptime time.Duration `json:"uptime"`
	Gap    time.Duration `json:"gap"` // how far the wall clock was ahead of Time
}

// at returns the store's time at a later uptime of the same boot.
func (a anchor) at(uptime time.Duration) clock.Time { return a.Time.Add(uptime - a.Uptime) }

// Keeper is the clock of one data directory. If it cannot write its file, it trips
// the latch.
type Keeper struct {
	dir   *datadir.Dir
	host  Host
	latch *fault.Latch

	mu            sync.Mutex
	latest, saved anchor
	latestAt      time.Time // by the monotonic clock; zero until the time is known
}

// Open returns the clock of dir. It knows the time if it did earlier in this boot.
func Open(dir *datadir.Dir, host Host, latch *fault.Latch) (*Keeper, error) {
	k := &Keeper{dir: dir, host: host, latch: latch}
	if err := dir.Read(file, &k.saved); err != nil {
		return nil, err
	}
	k.latest = k.saved
	if id, uptime := host.Boot(); id != "" && id == k.saved.BootID && uptime >= k.saved.Uptime {
		k.latest.Time, k.latest.Uptime, k.latestAt = k.saved.at(uptime), uptime, time.Now()
	}
	return k, nil
}

// Inherit tells a new directory that its records come from a store whose time was gap
// behind the wall clock. To catch up would shorten their TTLs by that much.
func Inherit(dir *datadir.Dir, gap time.Duration) error { return dir.Write(file, anchor{Gap: gap}) }

// Check fails if the file of dir is damaged.
func Check(dir *datadir.Dir) error { return dir.Read(file, new(anchor)) }

// Reading is what a keeper says of one moment.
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
	defer k.mu.Unlock()
	return k.read()
}

// Advance moves the time forward to t if it is behind, and returns it. If the time
// was not known, it becomes t.
func (k *Keeper) Advance(t clock.Time) clock.Time { return k.Confine(t, clock.Never) }

// Confine moves the time into the range from earliest to latest, and returns it. If
// the time was not known, it becomes earliest.
func (k *Keeper) Confine(earliest, latest clock.Time) clock.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch r := k.read(); {
	case !r.Measured || r.Now < earliest:
		return k.set(earliest)
	case r.Now > latest:
		return k.set(latest)
	default:
		return r.Now
	}
}

func (k *Keeper) read() Reading {
	r := Reading{Wall: clock.Of(k.host.Wall()), Measured: !k.latestAt.IsZero()}
	if !r.Measured {
		r.Now = r.Wall.Add(-max(k.saved.Gap, 0))
		return r
	}
	r.Now = k.latest.Time.Add(time.Since(k.latestAt))
	if differ(r.Gap(), k.latest.Gap, jitter) {
		// Either the wall clock was stepped, or the machine has slept, which the monotonic
		// clock leaves out. The boot-time clock tells which. It costs a system call, so it
		// is not read otherwise.
		_, uptime := k.host.Boot()
		r.Now = k.set(max(k.latest.Time.Add(time.Since(k.latestAt)), k.latest.at(uptime)))
	}
	return r
}

// set makes t the time. The machine's clocks are read after t was, so any delay
// leaves the store's time late, which is the safe side.
func (k *Keeper) set(t clock.Time) clock.Time {
	k.latest, k.latestAt = anchor{Time: t, Gap: clock.Of(k.host.Wall()).Sub(t)}, time.Now()
	k.latest.BootID, k.latest.Uptime = k.host.Boot()
	if k.latest.BootID != k.saved.BootID || k.saved.Time == 0 || differ(k.latest.Gap, k.saved.Gap, maxFileError) ||
		differ(t.Sub(k.saved.Time), k.latest.Uptime-k.saved.Uptime, maxFileError) {
		if err := k.dir.Write(file, k.latest); err != nil {
			_ = k.latch.Trip(err)
		}
		k.saved = k.latest
	}
	return t
}

func differ(a, b, tolerance time.Duration) bool { return (a - b).Abs() > tolerance }
