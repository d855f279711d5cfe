package disk

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	defaultReserve = 1 << 30 // but at most half of the disk

	// A low disk stays low until it has its reserve and 1/hysteresis of that more. Otherwise its
	// state would flap with each file that is created or deleted.
	hysteresis = 16

	maxReadingAge = 20 * time.Millisecond
)

// SpaceReading says how full a disk was at one moment. Its exported fields are zero if the
// filesystem does not report its usage.
type SpaceReading struct {
	Free, Reserve int64 // bytes
	Low           bool  // whether new keys must be refused

	// While the disk is low, a namespace may still grow if it holds under Spared thousandths of the data.
	// That falls from a half to nothing as the first half of the reserve is used, so the namespace that
	// has filled the disk is refused first, and the smallest last.
	Spared int

	at time.Time
}

// Fits reports whether half of the reserve would still be free after writing that many bytes. It
// reports true if the usage is unknown.
func (r SpaceReading) Fits(bytes uint64) bool {
	return r.Reserve == 0 || int64(bytes) < r.Free-r.Reserve/2
}

// Space watches the free space on the disk that holds a directory.
//
// A store must never fill its disk: a failed write stops it, and even deleting records takes space
// before it frees any. It therefore refuses new keys while a reserve of space is still free.
type Space struct {
	fs      vfs.FS
	dir     string
	reserve int64
	log     *slog.Logger

	reading sync.Mutex // held by the caller that is taking a new reading
	last    atomic.Pointer[SpaceReading]
}

// WatchSpace returns a Space for dir, which must exist. A reserve of zero selects the default.
func WatchSpace(fs vfs.FS, dir string, reserve int64, log *slog.Logger) *Space {
	w := &Space{fs: fs, dir: dir, reserve: reserve, log: log}
	w.last.Store(new(SpaceReading))
	return w
}

// Read returns a recent reading. If another caller is already taking a new one, Read returns the
// previous reading and does not wait. A nil Space returns the zero reading.
func (w *Space) Read() SpaceReading {
	if w == nil {
		return SpaceReading{}
	}
	if time.Since(w.last.Load().at) < maxReadingAge || !w.reading.TryLock() {
		return *w.last.Load()
	}
	defer w.reading.Unlock()
	last, next := *w.last.Load(), SpaceReading{at: time.Now()}
	if usage, err := w.fs.GetDiskUsage(w.dir); err == nil && usage.TotalBytes > 0 {
		next.Free, next.Reserve = int64(usage.AvailBytes), cmp.Or(w.reserve, min(defaultReserve, int64(usage.TotalBytes/2)))
		next.Low = next.Free < next.Reserve || last.Low && next.Free-next.Reserve < next.Reserve/hysteresis
		if next.Low {
			next.Spared = int(min(max(1000*float64(next.Free)/float64(next.Reserve)-500, 0), 500))
		}
	}
	w.last.Store(&next)
	switch {
	case next.Low && !last.Low:
		w.log.Error("the disk is nearly full, so new keys are refused", "free_bytes", next.Free, "reserve_bytes", next.Reserve)
	case last.Low && !next.Low:
		w.log.Info("the disk has space again", "free_bytes", next.Free)
	}
	return next
}
