package remote

import (
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/proto/clock"
)

// Pin ties a client's endpoints to one cluster: the one that it was given, or else the first that
// answers. Any other cluster knows nothing of the keys so far, and would grant them all again.
//
// An old copy of the cluster has the same id. So the pin also keeps the time of the latest write in
// any answer, and each request carries that time for the store to check.
type Pin struct {
	cluster atomic.Pointer[string]
	seen    atomic.Int64 // It holds a clock.Time.
}

// NewPin returns a pin on cluster, or on the first to answer if that is empty.
func NewPin(cluster string) *Pin {
	p := new(Pin)
	p.accept(cluster)
	return p
}

// Cluster returns the pinned id, if there is one yet.
func (p *Pin) Cluster() string {
	if cluster := p.cluster.Load(); cluster != nil {
		return *cluster
	}
	return ""
}

// accept pins cluster if none is pinned yet, and reports whether it is the pinned one.
func (p *Pin) accept(cluster string) bool {
	if cluster != "" {
		p.cluster.CompareAndSwap(nil, &cluster)
	}
	return p.Cluster() == cluster
}

// Seen returns the time of the latest write that any answer has shown, or zero before the first.
func (p *Pin) Seen() time.Time { return clock.Time(p.seen.Load()).UTC() }

// Saw raises the time of the latest write to updatedAt.
func (p *Pin) Saw(updatedAt time.Time) {
	t, seen := int64(clock.Of(updatedAt)), p.seen.Load()
	for seen < t && !p.seen.CompareAndSwap(seen, t) {
		seen = p.seen.Load()
	}
}
