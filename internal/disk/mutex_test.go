package disk

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// Each caller holds the lock for a second, so the time of its turn shows whom it has waited for. If
// waiting stopped the fake clock, as it does with a sync.Mutex, the test would never end.
func TestAMutexServesCallersInOrderAndReadersTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		var callers sync.WaitGroup
		const kinds = "wrrwwrw"
		began, turns := time.Now(), make([]time.Duration, len(kinds))
		for i, kind := range kinds {
			lock, unlock := m.Lock, m.Unlock
			if kind == 'r' {
				lock, unlock = m.RLock, m.RUnlock
			}
			callers.Go(func() {
				lock()
				defer unlock()
				turns[i] = time.Since(began) / time.Second
				time.Sleep(time.Second)
			})
			synctest.Wait()
		}
		callers.Wait()
		if want := []time.Duration{0, 1, 1, 2, 3, 4, 5}; !slices.Equal(turns, want) {
			t.Errorf("their turns came after %d seconds, want %d", turns, want)
		}
	})
}
