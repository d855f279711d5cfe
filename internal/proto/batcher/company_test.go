package batcher

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
)

// The handler stands for a log, which takes its groups in order: 20 ms for a bulky one, and 1 ms for another.
func TestBulkyCallsMakeWayOnlyWhileAnotherNamespaceIsActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bulkyTime, smallTime = 20 * time.Millisecond, time.Millisecond
		log, flooded := make(chan struct{}, 1), make(chan struct{}, 1000)
		b := New(Limits{Usual: 2}, func(calls [][]api.Op) ([][]api.Result, error) {
			log <- struct{}{}
			defer func() { <-log }()
			for _, ops := range calls {
				time.Sleep(map[bool]time.Duration{false: bulkyTime, true: smallTime}[ops[0].(api.Mark).Namespace == "other"])
			}
			return nil, nil
		})
		ctx, stop := context.WithCancel(t.Context())
		var flood sync.WaitGroup
		floodFrom := func(namespaces ...string) {
			for _, namespace := range namespaces {
				bulky := []api.Op{api.Mark{Namespace: namespace, Result: make([]byte, bulkyCost)}}
				flood.Go(func() {
					for _, err := b.Do(ctx, bulky); err == nil; _, err = b.Do(ctx, bulky) {
						flooded <- struct{}{}
					}
				})
			}
		}
		floodFrom("a", "a", "a", "a")
		// floodsIn runs each over and over for a second, and returns how many bulky calls have ended meanwhile.
		floodsIn := func(each func()) int {
			before := len(flooded)
			for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(7 * time.Millisecond) {
				each()
			}
			return len(flooded) - before
		}
		var longest time.Duration
		small := func() {
			began := time.Now()
			_, _ = b.Do(ctx, []api.Op{api.Mark{Namespace: "other"}})
			longest = max(longest, time.Since(began))
		}

		alone := floodsIn(func() {})
		floodsIn(small)
		longest = 0
		shared := floodsIn(small)
		floodsIn(func() {})
		again := floodsIn(func() {})
		floodFrom("b", "c", "d", "e", "f", "g", "h")
		floodsIn(func() {})
		floodsIn(small)
		if alone < 49 || shared < 38 || again < 49 || longest > bulkyTime+smallTime {
			t.Errorf("the flood made %d calls a second alone, %d in company and %d afterwards; a small call took up to %s", alone, shared, again, longest)
		}
		stop()
		flood.Wait()
		b.Close()
	})
}
