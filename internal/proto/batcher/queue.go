package batcher

import (
	"container/heap"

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
// large ones, or one tenant for another's flood. So the calls of like size in one namespace share a line,
// and the lines get equal shares of the groups, by start-time fair queueing.
type queue struct {
	lines map[lineName]*line
	turns turns // A line that has emptied stays until its turn, since it would shed its debt by leaving.
	calls int
	load
	now int64 // This is where a new line starts: about where the one that was served last stood.
}

// lineName has no namespace for a call that spans several, as a follower's does. That must not wait
// behind the flood of any one of them.
type lineName struct {
	namespace string
	size      int
	many      bool
}

func lineOf(c *call) lineName {
	name := lineName{size: sizeOf(c.bytes, c.ops), many: c.ops > fewOps}
	for i, op := range c.batch {
		if namespace := wire.Flatten(op).Namespace; i == 0 {
			name.namespace = namespace
		} else if namespace != name.namespace {
			name.namespace = ""
			break
		}
	}
	return name
}

type line struct {
	name  lineName
	calls []*call
	load
	served int64 // This is the cost of what the line has been given. The lowest goes next.
}

// push adds c, and reports whether there was room. Past the queue's limits, a line that holds less than
// a group still has room, up to twice those limits, so that no line can fill the queue against another.
func (q *queue) push(c *call) bool {
	l, total := q.lines[c.line], q.plus(c.load)
	short := l == nil || l.within(maxGroupOps, maxGroupBytes)
	if !total.within(maxQueuedOps, maxQueuedBytes) && (!short || !total.within(2*maxQueuedOps, 2*maxQueuedBytes)) {
		return false
	}
	if l == nil {
		l = &line{name: c.line, served: q.now} // A line earns no credit while it is empty.
		q.lines[c.line] = l
		heap.Push(&q.turns, l)
	}
	l.calls, l.load, q.load = append(l.calls, c), l.plus(c.load), total
	q.calls++
	return true
}

// next returns the call whose turn it is, or nil if none waits, and its place for [queue.pop]. It passes
// over the lines whose first call must wait.
func (q *queue) next(mustWait func(*call) bool) (next *call, place int) {
	for i, l := range q.turns {
		if len(l.calls) == 0 || next != nil && l.served >= q.turns[place].served || mustWait(l.calls[0]) {
			continue
		}
		if next, place = l.calls[0], i; i == 0 { // This is the least of the heap.
			break
		}
	}
	return next, place
}

// pop removes the call that next has returned.
func (q *queue) pop(place int) {
	l := q.turns[place]
	c := l.calls[0]
	l.calls[0], l.calls = nil, l.calls[1:]
	l.load, q.load = l.minus(c.load), q.minus(c.load)
	// A new line starts at q.now, so that must move on even when only new lines are served. Otherwise a
	// run of them would keep the older lines waiting for ever.
	q.now, l.served = max(q.turns[0].served, q.now+c.cost()/int64(2*q.calls)), l.served+c.cost()
	q.calls--
	heap.Fix(&q.turns, place)
	for len(q.turns) > 0 && len(q.turns[0].calls) == 0 {
		delete(q.lines, heap.Pop(&q.turns).(*line).name)
	}
}

// turns is a [heap.Interface] of lines.
type turns []*line

func (t turns) Len() int           { return len(t) }
func (t turns) Less(i, j int) bool { return t[i].served < t[j].served }
func (t turns) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *turns) Push(l any)        { *t = append(*t, l.(*line)) }

func (t *turns) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}
