package batcher

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
)

// A call comes every millisecond. Each group travels, and then waits its turn for a disk.
func TestMoreGroupsAreInFlightOnlyWhereThatHelps(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		travel, sync time.Duration
		bytes        int
		least, most  int
	}{
		"near":                {travel: 19 * ms / 10, least: 2, most: 2},
		"far":                 {travel: 7 * ms, least: 5, most: 5},
		"very far":            {travel: 30 * ms, least: 8, most: 8},
		"far, and heavy":      {travel: 30 * ms, bytes: 100 << 10, least: 2, most: 2},
		"a slow disk":         {sync: 10 * ms, least: 2, most: 4},
		"far, to a slow disk": {travel: 20 * ms, sync: 10 * ms, least: 3, most: 6},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var flying, peak int
			began, disk := time.Now(), make(chan struct{}, 1)
			count := func(change int) {
				mu.Lock()
				defer mu.Unlock()
				if flying += change; time.Since(began) > 500*ms {
					peak = max(peak, flying)
				}
			}
			b := New(Limits{Usual: 2, Far: 8}, func([][]api.Op) ([][]api.Result, error) {
				count(1)
				defer count(-1)
				<-time.After(c.travel)
				disk <- struct{}{}
				<-time.After(c.sync)
				<-disk
				return nil, nil
			})
			defer b.Close()
			ops := []api.Op{api.Mark{Result: make([]byte, c.bytes)}}
			for range 1000 {
				go func() { _, _ = b.Do(t.Context(), ops) }()
				<-time.After(ms)
			}
			mu.Lock()
			defer mu.Unlock()
			if peak < c.least || peak > c.most {
				t.Errorf("%s: %d were in flight, want %d to %d", name, peak, c.least, c.most)
			}
		})
	}
}
