package batcher

import "time"

// Limits says how many groups may be in flight. More than is needed only makes each group smaller.
type Limits struct {
	Usual int
	Far   int // It applies instead, if it is higher, while the groups are light and have far to go.
}

const (
	// spacing is how close together groups need ever be sent. A call waits for about that long.
	spacing = 2 * time.Millisecond

	// Groups beyond the usual number are sent only while those in flight cost less than this, or a
	// small call would queue behind all of them.
	lightCost = maxGroupBytes / 16
)

// window decides how many groups may be in flight.
//
// Across a slow network, a call would wait for much of a round trip before it is even sent, so more
// groups help. Behind a slow disk they would only queue, each for a sync of its own. The two are told
// apart as TCP Vegas does it: the window grows while a group takes no longer among others than it does
// alone, and is halved otherwise.
type window struct {
	Limits
	extra int           // This many groups may be in flight beyond the usual number.
	base  time.Duration // This is how long a group takes if it does not queue.
}

// hasRoom reports whether distance calls for another group at once, however few calls it would have.
func (w *window) hasRoom(groups int, flying load) bool {
	return w.extra > 0 && groups < w.Usual+w.extra && flying.cost() <= lightCost
}

func (w *window) learn(took time.Duration, alone bool) {
	if alone || took < w.base {
		w.base = took
	}
	if took > w.base*5/4 {
		w.extra /= 2
	} else {
		w.extra = max(min(w.extra+1, int(w.base/spacing), w.Far-w.Usual), 0)
	}
}
