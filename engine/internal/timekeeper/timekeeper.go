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

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/proto/clock"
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
	fatal *disk.Fatal

	// A process can be held up between any two lines. So a time is always kept with the
	// moment, by the monotonic clock, at which it was true.
	mu            sync.Mutex
	base          clock.Time
	baseAt        time.Time // zero until the time is known
	latest, saved anchor
}

// Open returns the clock of dir. It knows the time if it did earlier in this boot.
func Open(dir *datadir.Dir, host Host, fatal *disk.Fatal) (*Keeper, error) {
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
func (k *Keeper) Advance(t clock.Time) clock.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r := k.read(); !r.Measured || r.Now < t {
		k.set(t, time.Now())
	}
	return k.at(time.Now())
}

// Limit moves the time back, if need be, so that it was no later than t at a moment that
// has passed.
func (k *Keeper) Limit(t clock.Time, moment time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.read().Measured && k.at(moment) > t {
		k.set(t, moment)
	}
}

// Set makes t the time as of a moment that has passed.
func (k *Keeper) Set(t clock.Time, moment time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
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
		// Either the wall clock was stepped, or the machine has slept, which the monotonic
		// clock leaves out. The boot-time clock tells which. It costs a system call, so it
		// is not read otherwise.
		_, uptime := k.host.Boot()
		moment := time.Now()
		r.Now = max(k.at(moment), k.latest.at(uptime))
		k.set(r.Now, moment)
	}
	return r
}

// set ties the time to the machine's clocks, and saves that if the file is out of date.
func (k *Keeper) set(t clock.Time, moment time.Time) {
	k.base, k.baseAt = t, moment

	// The machine's clocks are read last, so a delay leaves the anchor late, which is the
	// safe side. The next reading then finds that the gap differs, and makes a new one.
	k.latest.Time = k.at(time.Now())
	k.latest.BootID, k.latest.Uptime = k.host.Boot()
	k.latest.Gap = clock.Of(k.host.Wall()).Sub(k.latest.Time)
	if k.latest.BootID != k.saved.BootID || k.saved.Time == 0 || differ(k.latest.Gap, k.saved.Gap, maxFileError) ||
		differ(k.latest.Time.Sub(k.saved.Time), k.latest.Uptime-k.saved.Uptime, maxFileError) {
		if err := k.dir.Write(file, k.latest); err != nil {
			_ = k.fatal.Set(err)
		}
		k.saved = k.latest
	}
}

func differ(a, b, tolerance time.Duration) bool { return (a - b).Abs() > tolerance }
