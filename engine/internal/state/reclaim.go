package state

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/clock"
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
// ranges of expiries that have been swept or purged. That frees most of the space, and writes almost nothing.
type reclaimer struct {
	m     *Machine
	swept atomic.Int64  // bytes swept since the last full compaction began
	freed atomic.Int64  // how many of those a partial compaction has freed
	token atomic.Uint64 // the last token granted, which shows whether the store is busy
	wake  chan struct{}

	purged atomic.Pointer[span] // of the records that were deleted early, since the last compaction
}

// span is a range of expiries that includes both its ends. The zero span is empty.
type span struct{ first, last clock.Time }

func (s span) with(t span) span {
	return span{min(cmp.Or(s.first, t.first), cmp.Or(t.first, s.first)), max(s.last, t.last)}
}

func newReclaimer(m *Machine) *reclaimer { return &reclaimer{m: m, wake: make(chan struct{}, 1)} }

func (r *reclaimer) add(written *changeSet) {
	r.token.Store(uint64(written.lastToken))
	if written.swept > 0 {
		r.purged.Store(new(written.purged.with(*cmp.Or(r.purged.Load(), new(span)))))
		r.swept.Add(int64(written.swept))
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
	case due && r.m.fitsRewrite(stored):
		r.swept.Store(0)
		r.freed.Store(0)
		r.purged.Store(nil)
	case (due || disk.Low) && swept-r.freed.Load() >= minReclaimBytes:
		r.freed.Store(swept)
		from, to = expirySpace.start(), appendExpiryPrefix(nil, r.m.Position().Clock)
		if purged := r.purged.Swap(nil); purged != nil && purged.first != 0 {
			err = r.m.db.Compact(ctx, appendExpiryPrefix(nil, purged.first), appendExpiryPrefix(nil, purged.last+1), true)
		}
	default:
		return nil
	}
	// With parallelize set, Pebble splits the range into many small compactions, so the call ends
	// soon after ctx is cancelled.
	err = cmp.Or(err, r.m.db.Compact(ctx, from, to, true))
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err == nil && r.m.cfg.OnReclaim != nil {
		r.m.cfg.OnReclaim()
	}
	return err
}
