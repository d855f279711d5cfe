package once

import (
	"cmp"
	"slices"

	"github.com/onceward/onceward/api"
)

// startOrder says which message of a batch starts next. A message waits for the previous one with
// its key, and for the previous one with its step. If they ran together, a race would decide which
// of them runs, and the loser would fill a place in the window while it waited for the winner.
type startOrder struct {
	ready     []int   // the messages that may start, in ascending order
	waitsFor  []int   // for each message, how many earlier ones have yet to end
	followers [][]int // for each message, those that wait for it
}

func newStartOrder(ops []Op) *startOrder {
	type name struct{ namespace, key, step string }
	o := &startOrder{waitsFor: make([]int, len(ops)), followers: make([][]int, len(ops))}
	latest := map[name]int{}
	for i, op := range ops {
		namespace := cmp.Or(op.Namespace, api.DefaultNamespace)
		for _, n := range []name{{namespace, op.Key, ""}, {namespace, "", op.Step}} {
			if n.key == "" && n.step == "" {
				continue
			}
			if earlier, ok := latest[n]; ok {
				o.followers[earlier] = append(o.followers[earlier], i)
				o.waitsFor[i]++
			}
			latest[n] = i
		}
		if o.waitsFor[i] == 0 {
			o.ready = append(o.ready, i)
		}
	}
	return o
}

// take removes and returns the first message that is ready.
func (o *startOrder) take() int {
	i := o.ready[0]
	o.ready = o.ready[1:]
	return i
}

// done notes that message i has ended.
func (o *startOrder) done(i int) {
	for _, follower := range o.followers[i] {
		if o.waitsFor[follower]--; o.waitsFor[follower] == 0 {
			at, _ := slices.BinarySearch(o.ready, follower)
			o.ready = slices.Insert(o.ready, at, follower)
		}
	}
}
