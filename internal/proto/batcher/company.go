package batcher

import (
	"slices"
	"time"
)

// A fair queue decides only what is sent next. A small call still waits for all that was sent before it,
// and for whatever shares its sync, and a bulky call takes many milliseconds. So while several namespaces
// are active, bulky calls go one at a time, with a rest after each in which the small ones get through.

const (
	bulkyCost  = maxGroupBytes / 2
	restShare  = 4 // A rest is a quarter as long as the group before it took.
	companyFor = time.Second
)

func (l load) bulky() bool { return l.cost() >= bulkyCost }

// company knows whether more than one namespace has called lately.
type company struct {
	last    string // the namespace of the last call
	until   time.Time
	resting bool
}

func (co *company) note(c *call) {
	if len(c.batch) == 0 || c.line.namespace == co.last {
		return
	}
	if co.last != "" {
		co.until = time.Now().Add(companyFor)
	}
	co.last = c.line.namespace
}

func (co *company) present() bool { return time.Now().Before(co.until) }

// mustWait reports whether c is a bulky call that may not be sent yet.
func (b *Batcher) mustWait(c *call) bool {
	return c.bulky() && (b.company.resting || slices.ContainsFunc(b.inFlight, group.bulky) && b.company.present())
}

// restAfter begins a rest, if the group that has just ended calls for one.
func (b *Batcher) restAfter(g group, took time.Duration) {
	if !slices.ContainsFunc(g.calls, (*call).bulky) || !b.company.present() {
		return
	}
	b.company.resting = true
	time.AfterFunc(took/restShare, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.company.resting = false
		b.findWorker()
	})
}
