package turns

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachSizeHasItsOwnFewTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 2
		g, taken := New(count), make(chan Turn, 100)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for i, bytes := range [Sizes]int{mediumBytes + 1, mediumBytes, smallBytes} {
			for range 10 {
				go func() {
					if turn, ok := g.Take(ctx, bytes); ok {
						taken <- turn
					}
				}()
			}
			if synctest.Wait(); len(taken) != count*(i+1) {
				t.Fatalf("with work of %d sizes, %d turns were taken", i+1, len(taken))
			}
		}
		(<-taken).End()
		if synctest.Wait(); len(taken) != count*Sizes {
			t.Errorf("after one turn ended, %d are held", len(taken))
		}
	})
}

func TestACrowdThatIsReadyToRunDoesNotKeepOthersWaiting(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const crowd = 60
	g := New(1)
	var worked, before atomic.Int32
	var running sync.WaitGroup
	for i := range crowd {
		if i == crowd-1 { // The goroutine that is started last runs first.
			running.Go(func() { before.Store(worked.Load()) })
		}
		running.Go(func() {
			turn, _ := g.Take(t.Context(), 0)
			defer turn.End()
			for began := time.Now(); time.Since(began) <= slice && before.Load() == 0; { //nolint:revive // It has to compute, and not sleep.
			}
			worked.Add(1)
		})
	}
	running.Wait()
	if before.Load() > 3 {
		t.Errorf("a goroutine that needed no turn waited for %d that did", before.Load())
	}
}
