package batcher

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/api"
)

func TestASmallCallPassesAQueueThatLargeOnesHaveFilled(t *testing.T) {
	for name, c := range map[string]struct{ fits, count, bytes int }{
		"large operations":  {maxQueuedBytes >> 19, 1, 1<<19 - 65}, // They leave no byte free.
		"medium operations": {maxQueuedBytes >> 14, 1, 1<<14 - 65},
		"large batches":     {maxQueuedOps / 512, 512, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, large := newHeld(), api.Mark{Key: "L", Result: make([]byte, c.bytes)}
				for range 1 + c.fits {
					h.call(t.Context(), large, c.count)
				}
				want(t, h.call(t.Context(), large, c.count), "overloaded no")
				h.next <- nil
				synctest.Wait()
				small := h.call(t.Context(), api.Mark{Key: "small"}, 1)
				h.finish()
				want(t, small, "small")
				if next := h.groups[2]; !slices.Contains(next, "small") {
					t.Errorf("the next group was %v", next)
				}
			})
		})
	}
}

func TestSmallCallsDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHeld()
		for range 1 + 5*maxGroupOps {
			h.call(t.Context(), api.Mark{Key: "small"}, 1)
		}
		for range 2 {
			h.call(t.Context(), api.Mark{Key: "large"}, maxGroupOps)
		}
		h.finish()
		var large []int
		for i, group := range h.groups {
			if slices.Contains(group, "large") {
				large = append(large, i)
			}
		}
		if len(large) != 2 || large[1] > 4 {
			t.Errorf("the large calls went in the groups %v of %d", large, len(h.groups))
		}
	})
}
