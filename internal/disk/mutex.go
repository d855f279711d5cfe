package disk

import "sync"

// Mutex is a reader/writer lock for code that holds it while it waits for a disk. The zero value
// is unlocked, and callers are served in the order of their arrival.
//
// It exists for the simulation. Under testing/synctest, time stands still while any goroutine waits
// for a [sync.Mutex], so a holder that waited for a slow disk would never wake. Time does pass
// during a wait on a [sync.Cond].
type Mutex struct {
	mu      sync.Mutex
	changed sync.Cond
	// Each caller takes a ticket, and waits for its turn. A writer keeps the turn until it unlocks.
	tickets, turn uint64
	readers       int
}

// Lock locks m for writing.
func (m *Mutex) Lock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.awaitTurn()
	for m.readers > 0 {
		m.changed.Wait()
	}
}

// Unlock undoes Lock.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.passTurn()
}

// RLock locks m for reading.
func (m *Mutex) RLock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.awaitTurn()
	m.readers++
	m.passTurn()
}

// RUnlock undoes RLock.
func (m *Mutex) RUnlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readers--
	m.changed.Broadcast()
}

// IsFree reports whether no writer holds m or waits for it.
func (m *Mutex) IsFree() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.turn == m.tickets
}

func (m *Mutex) awaitTurn() {
	if m.tickets == 0 {
		m.changed.L = &m.mu
	}
	ticket := m.tickets
	m.tickets++
	for m.turn != ticket {
		m.changed.Wait()
	}
}

func (m *Mutex) passTurn() {
	m.turn++
	m.changed.Broadcast()
}
