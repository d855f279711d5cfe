package checked

import (
	"context"
	"sync"

	"github.com/onceward/onceward/bench/internal/load"
)

// These keep enough marks in flight to keep a store busy, but far fewer than would fill its queue.
const fillCallers, fillBatch = 16, 250

// Fill marks the fresh keys from first up to, but not including, limit, as fast as it can. It calls
// progress with the number marked so far. Those calls do not overlap.
func (r *Records) Fill(ctx context.Context, first, limit uint64, progress func(marked uint64)) error {
	var mu sync.Mutex
	var marked uint64
	batches := (limit - first + fillBatch - 1) / fillBatch
	return load.Each(ctx, fillCallers, batches, func(ctx context.Context, batch uint64) error {
		from := first + batch*fillBatch
		to := min(from+fillBatch, limit)
		if err := r.MarkBatch(ctx, from, to); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		marked += to - from
		progress(marked)
		return nil
	})
}
