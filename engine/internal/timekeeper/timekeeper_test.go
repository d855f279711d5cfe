package timekeeper

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/proto/clock"
)

// stallingHost holds the process up for a minute, around one of its readings.
type stallingHost struct {
	booted time.Time
	step   time.Duration
	until  int // counts down to the stall
}

func (h *stallingHost) stall() {
	if h.until--; h.until == 0 {
		time.Sleep(time.Minute)
	}
}

func (h *stallingHost) Wall() time.Time {
	h.stall()
	defer h.stall()
	return time.Now().Add(h.step)
}

func (h *stallingHost) Boot() (string, time.Duration) {
	h.stall()
	defer h.stall()
	return "boot", time.Since(h.booted)
}

func TestAProcessThatIsHeldUpLosesNoTime(t *testing.T) {
	dir, err := datadir.Open(env.System(), t.TempDir(), datadir.Standalone)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	for stallAt := range 20 {
		synctest.Test(t, func(t *testing.T) {
			host := &stallingHost{booted: time.Now()}
			k := &Keeper{dir: dir, host: host, fatal: disk.NewFatal()}
			k.Set(clock.Of(time.Now()), time.Now())

			host.step, host.until = time.Hour, stallAt+1
			k.Read()
			k.Limit(clock.Of(time.Now()), time.Now()) // as a follower does for each probe
			k.Advance(clock.Of(time.Now()))
			host.until = 0

			k.Read()
			restarted, err := Open(dir, host, disk.NewFatal())
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range []Reading{k.Read(), restarted.Read()} {
				if off := r.Now.Sub(clock.Of(time.Now())); off != 0 || !r.Measured {
					t.Errorf("after a stall at %d, the time is off by %s: %+v", stallAt, off, r)
				}
			}
		})
	}
}
