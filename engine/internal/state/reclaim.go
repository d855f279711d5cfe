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
	reclaimDuty     = 10 // while keys are being granted, it rests this many times as long as it worked
)

// reclaimer gives the space of swept records back to the disk.
//
// Pebble drops deleted data as a side effect of compacting new writes, so a
// store that has gone quiet would keep it for ever. The reclaimer compacts
// everything once as much has been swept as half of what is stored, which
// bounds its work by a constant for each byte swept.
//
// That takes as much space again as is stored, until the next snapshot lets the old
// tables go. Without that much, and whenever the disk is low, it compacts only the
// expiries that have been swept: most of the space, and next to nothing to write.
type reclaimer struct {
	m     *Machine
	swept atomic.Int64  // bytes, since the last compaction began
	freed atomic.Int64  // how many of those have been dropped from the expiries
	token atomic.Uint64 // the last that was granted
	wake  chan struct{}
}

func newReclaimer(m *Machine) *reclaimer { return &reclaimer{m: m, wake: make(chan struct{}, 1)} }

func (r *reclaimer) add(swept int, lastToken api.Token) {
	r.token.Store(uint64(lastToken))
	if swept > 0 {
		r.swept.Add(int64(swept))
		r.urge()
	}
}

// urge has the reclaimer look again, if there is anything to gain.
func (r *reclaimer) urge() {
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
		if r.m.use(func() error { return r.reclaim(ctx) }) != nil {
			return
		}
		rest := reclaimDuty * time.Since(began)
		backoff.Sleep(ctx, minReclaimPause)
		if r.token.Load() != token { // a quiet store has nobody to rest for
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
	switch due := swept >= max(minReclaimBytes, int64(stored/2)); {
	case due && disk.Fits(stored):
		r.swept.Store(0)
		r.freed.Store(0)
	case (due || disk.Low) && swept-r.freed.Load() >= minReclaimBytes:
		r.freed.Store(swept)
		from, to = expirySpace.start(), appendExpiryPrefix(nil, r.m.Position().Clock)
	default:
		return nil
	}
	// In parallel it is split into many small compactions, so it ends soon
	// when cancelled.
	err = r.m.db.Compact(ctx, from, to, true)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err == nil && r.m.cfg.OnReclaim != nil {
		r.m.cfg.OnReclaim()
	}
	return err
}
