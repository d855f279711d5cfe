package batcher

import (
	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/wire"
)

const (
	// Sizes is how many sizes of operation a batcher tells apart.
	Sizes = 3

	smallOpBytes  = 4 << 10
	mediumOpBytes = 64 << 10

	// A call with more operations than this waits apart from those with few.
	fewOps = 16
)

// SizeOf returns the size of the average operation in ops, as a number below [Sizes]. A sender that
// puts several calls in one request should keep the sizes apart, or the receiver would queue the
// small operations with the large.
func SizeOf(ops []api.Op) int { return sizeOf(wire.Size(ops), len(ops)) }

func sizeOf(bytes, ops int) int {
	switch {
	case bytes <= ops*smallOpBytes:
		return 0
	case bytes <= ops*mediumOpBytes:
		return 1
	}
	return 2
}

// load is an amount of queued work.
type load struct{ ops, bytes int }

func (l load) plus(m load) load  { return load{l.ops + m.ops, l.bytes + m.bytes} }
func (l load) minus(m load) load { return load{l.ops - m.ops, l.bytes - m.bytes} }

func (l load) within(ops, bytes int) bool { return l.ops <= ops && l.bytes <= bytes }

// cost counts bytes and operations together, so that either limit of a group costs the same.
func (l load) cost() int64 { return int64(l.bytes + l.ops*(maxGroupBytes/maxGroupOps)) }

// queue holds the calls that wait. In a single line, a small write could wait seconds for 64 MiB of
// large ones. So calls of like size share a line, and the lines that have calls get equal shares of
// the groups, by start-time fair queueing.
type queue struct {
	lines [2 * Sizes]line
	calls int
	load
	now int64 // This is where the line that was served last stood.
}

type line struct {
	calls []*call
	load
	served int64 // This is the cost of what the line has been given. The lowest goes next.
}

// push adds c, and reports whether there was room. A line that holds less than a group always has
// room, so that large calls cannot fill the queue against small ones.
func (q *queue) push(c *call) bool {
	i := 2 * sizeOf(c.bytes, c.ops)
	if c.ops > fewOps {
		i++
	}
	l := &q.lines[i]
	if !q.plus(c.load).within(maxQueuedOps, maxQueuedBytes) && !l.within(maxGroupOps, maxGroupBytes) {
		return false
	}
	l.served = max(l.served, q.now) // A line earns no credit while it is empty.
	l.calls, l.load, q.load = append(l.calls, c), l.plus(c.load), q.plus(c.load)
	q.calls++
	return true
}

// next returns the line whose turn it is, or nil if no call waits.
func (q *queue) next() (next *line) {
	for i := range q.lines {
		if l := &q.lines[i]; len(l.calls) > 0 && (next == nil || l.served < next.served) {
			next = l
		}
	}
	return next
}

// pop removes the first call of l.
func (q *queue) pop(l *line) {
	c := l.calls[0]
	l.calls[0], l.calls = nil, l.calls[1:]
	l.load, q.load = l.minus(c.load), q.minus(c.load)
	q.calls--
	q.now, l.served = l.served, l.served+c.cost()
}
