package state

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
)

const (
	minReclaimBytes = 1 << 20
	minReclaimPause = 2 * time.Second

	// While keys are being granted, the reclaimer rests this many times as long as it worked.
	reclaimDuty = 10
)

// reclaimer returns the space of swept records to the file system.
//
// Pebble drops deleted data only as a side effect of compacting new writes, so a store that has
// gone quiet would keep it for ever. The reclaimer compacts the whole database once the bytes swept
// reach half of the bytes stored. That bounds its work to a constant for each byte swept.
//
// A full compaction needs as much free space as the database takes, until the next snapshot
// releases the old tables. If there is less, or the disk is low, the reclaimer compacts only the
// range of expiries that has been swept. That frees most of the space, and writes almost nothing.
type reclaimer struct {
	m     *Machine
	swept atomic.Int64  // bytes swept since the last full compaction began
	freed atomic.Int64  // how many of those a partial compaction has freed
	token atomic.Uint64 // the last token granted, which shows whether the store is busy
	wake  chan struct{}
}

func newReclaimer(m *Machine) *reclaimer { return &reclaimer{m: m, wake: make(chan struct{}, 1)} }

func (r *reclaimer) add(swept int, lastToken api.Token) {
	r.token.Store(uint64(lastToken))
	if swept > 0 {
		r.swept.Add(int64(swept))
		r.wakeIfWorthwhile()
	}
}

// wakeIfWorthwhile wakes the reclaimer, if enough has been swept to be worth a look.
func (r *reclaimer) wakeIfWorthwhile() {
	if r.swept.Load() >= minReclaimBytes {
		signal(r.wake)
	}
}

func (r *reclaimer) run(ctx context.Context) {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		began, token := time.Now(), r.token.Load()
		if err := r.m.use(func() error { return r.reclaim(ctx) }); err != nil {
			return
		}
		rest := reclaimDuty * time.Since(began)
		backoff.Sleep(ctx, minReclaimPause)
		if r.token.Load() != token { // In a quiet store, compacting slows nobody down.
			backoff.Sleep(ctx, rest-minReclaimPause)
		}
	}
}

func (r *reclaimer) reclaim(ctx context.Context) error {
	from, to := journalSpace.start(), expirySpace.end()
	stored, err := r.m.db.EstimateDiskUsage(from, to)
	if err != nil {
		return err
	}
	swept, disk := r.swept.Load(), r.m.cfg.Space.Read()
	due := swept >= max(minReclaimBytes, int64(stored/2))
	switch {
	case due && disk.Fits(stored):
		r.swept.Store(0)
		r.freed.Store(0)
	case (due || disk.Low) && swept-r.freed.Load() >= minReclaimBytes:
		r.freed.Store(swept)
		from, to = expirySpace.start(), appendExpiryPrefix(nil, r.m.Position().Clock)
	default:
		return nil
	}
	// With parallelize set, Pebble splits the range into many small compactions, so the call ends
	// soon after ctx is cancelled.
	err = r.m.db.Compact(ctx, from, to, true)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err == nil && r.m.cfg.OnReclaim != nil {
		r.m.cfg.OnReclaim()
	}
	return err
}
