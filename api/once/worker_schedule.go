package once

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/listing"
)

// A running worker asks about a key when its silence reaches 5 s, 10 s, 20 s and so on, then every ten
// minutes, and also when the settling delay ends. The schedule depends only on the record, so the worker
// keeps no state for a key. The first wait lets a holder renew its lease after an outage of the store.
const (
	pollInterval    = 5 * time.Second
	minPollInterval = 100 * time.Millisecond // A settling delay under pollInterval shortens it, down to this.
	maxAskInterval  = 10 * time.Minute
)

// maxSorted is how many keys a pass sorts at once. If more are due, it lists them again for the next oldest.
var maxSorted = 50_000

// Run reconciles keys as they fall into doubt, until ctx ends. It asks again about a key that it could
// not settle, at intervals that double up to ten minutes. It outlasts any failure of the store.
func (w *Worker) Run(ctx context.Context) {
	interval := min(max(w.opts.Settle, minPollInterval), pollInterval)
	var last time.Time
	for failing := false; ; {
		now, _, err := w.pass(ctx, func(quietSince, now time.Time) bool {
			return w.asksBy(now.Sub(quietSince), interval) > w.asksBy(last.Sub(quietSince), interval)
		})
		if err == nil {
			last = now
		} else if !failing && ctx.Err() == nil {
			w.opts.Logger.Error("onceward: cannot list the keys in doubt; still trying", "namespace", w.opts.Namespace, "error", err)
		}
		if failing = err != nil; !backoff.Sleep(ctx, backoff.Jitter(interval)) {
			return
		}
	}
}

// asksBy returns how many points of the schedule a key has passed after so long a silence.
func (w *Worker) asksBy(silence, first time.Duration) int {
	silence = max(silence, 0)
	asks := bits.Len64(uint64(min(silence, maxAskInterval)/first)) + int(silence/maxAskInterval)
	if silence >= w.opts.Settle {
		asks++
	}
	return asks
}

// Pass asks about every key that is in doubt now, oldest first, and returns how many it left so. An
// error is the store's, or that of ctx.
func (w *Worker) Pass(ctx context.Context) (left int, _ error) {
	_, left, err := w.pass(ctx, func(quietSince, now time.Time) bool { return !quietSince.After(now) })
	return left, err
}

// doubt is a key's place in the order of a pass.
type doubt struct {
	since time.Time
	key   string
}

func (d doubt) compare(other doubt) int {
	return cmp.Or(d.since.Compare(other.since), strings.Compare(d.key, other.key))
}

// pass reconciles the keys that are due, and returns the store's time at its start.
func (w *Worker) pass(ctx context.Context, due func(quietSince, now time.Time) bool) (now time.Time, _ int, _ error) {
	var left atomic.Int64
	for after := (doubt{}); ; {
		var oldest []doubt
		_, err := listing.EachPage(ctx, w.store, api.List{Namespace: w.opts.Namespace, State: api.StateInDoubt}, func(page api.Page) error {
			now = cmp.Or(now, page.Now)
			for _, r := range page.Records {
				if d := (doubt{r.InDoubtSince, r.Key}); d.compare(after) > 0 && due(r.QuietSince, now) {
					oldest = append(oldest, d)
				}
			}
			if len(oldest) > 2*maxSorted {
				oldest = keepOldest(oldest)
			}
			return nil
		})
		if err != nil {
			return now, int(left.Load()), err
		}
		oldest = keepOldest(oldest)
		var asking errgroup.Group
		asking.SetLimit(w.opts.Concurrency)
		for _, d := range oldest {
			asking.Go(func() error {
				if ctx.Err() != nil || !w.Key(ctx, d.key) {
					left.Add(1)
				}
				return context.Cause(ctx)
			})
		}
		if err := asking.Wait(); err != nil || len(oldest) < maxSorted {
			return now, int(left.Load()), err
		}
		after = oldest[len(oldest)-1]
	}
}

func keepOldest(doubts []doubt) []doubt {
	slices.SortFunc(doubts, doubt.compare)
	return doubts[:min(len(doubts), maxSorted)]
}
