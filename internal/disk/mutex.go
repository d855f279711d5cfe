package disk

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Mutex is a reader/writer lock for code that holds it while it waits for a disk. The zero value
// is unlocked, and callers are served in the order of their arrival.
//
// It exists for the simulation. Under testing/synctest, time stands still while any goroutine waits
// for a [sync.Mutex], so a holder that waited for a slow disk would never wake. Time does pass
// during a wait on a channel, which is how a semaphore waits.
type Mutex struct {
	once   sync.Once
	shares *semaphore.Weighted // a reader holds one, and a writer all
}

const allShares = math.MaxInt64

func (m *Mutex) semaphore() *semaphore.Weighted {
	m.once.Do(func() { m.shares = semaphore.NewWeighted(allShares) })
	return m.shares
}

// Lock locks m for writing.
func (m *Mutex) Lock() { _ = m.semaphore().Acquire(context.Background(), allShares) }

// TryLock locks m for writing if that takes no wait, and reports whether it did.
func (m *Mutex) TryLock() bool { return m.semaphore().TryAcquire(allShares) }

// Unlock undoes Lock.
func (m *Mutex) Unlock() { m.shares.Release(allShares) }

// RLock locks m for reading.
func (m *Mutex) RLock() { _ = m.semaphore().Acquire(context.Background(), 1) }

// RUnlock undoes RLock.
func (m *Mutex) RUnlock() { m.shares.Release(1) }
