package disk

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Package diskspace says when a store's disk is too full for new keys.
//
// A write that fails stops the store, and deleting takes space before it frees
// any. So new keys are refused while there is still a reserve.

const (
	defaultReserve = 1 << 30 // or half of a smaller disk

	// A disk that was low must gain this part of its reserve more, so that it does
	// not change its mind with each file.
	slack = 16

	readingLife = 20 * time.Millisecond
)

// SpaceReading is the state of a disk. It is zero if the filesystem does not tell.
type SpaceReading struct {
	Free, Reserve int64 // bytes
	Low           bool

	at time.Time
}

// Fits reports whether there is room to write so much, and go on afterwards.
func (r SpaceReading) Fits(bytes uint64) bool {
	return r.Reserve == 0 || int64(bytes) < r.Free-r.Reserve/2
}

// Space reads the disk of one directory.
type Space struct {
	fs      vfs.FS
	dir     string
	reserve int64
	log     *slog.Logger

	reading sync.Mutex
	last    atomic.Pointer[SpaceReading]
}

// WatchSpace returns a watch on dir, which must exist. A reserve of zero is the default.
func WatchSpace(fs vfs.FS, dir string, reserve int64, log *slog.Logger) *Space {
	w := &Space{fs: fs, dir: dir, reserve: reserve, log: log}
	w.last.Store(new(SpaceReading))
	return w
}

// Read returns a recent reading, and waits for no other caller's. A nil watch has
// the zero reading.
func (w *Space) Read() SpaceReading {
	if w == nil {
		return SpaceReading{}
	}
	if last := w.last.Load(); time.Since(last.at) < readingLife || !w.reading.TryLock() {
		return *last
	}
	defer w.reading.Unlock()
	last, next := *w.last.Load(), SpaceReading{at: time.Now()}
	if usage, err := w.fs.GetDiskUsage(w.dir); err == nil && usage.TotalBytes > 0 {
		next.Free, next.Reserve = int64(usage.AvailBytes), cmp.Or(w.reserve, min(defaultReserve, int64(usage.TotalBytes/2)))
		next.Low = next.Free < next.Reserve || last.Low && next.Free-next.Reserve < next.Reserve/slack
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
