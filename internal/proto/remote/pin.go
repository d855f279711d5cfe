package remote

import (
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/proto/clock"
)

// Pin holds endpoints to one cluster: the one it was given, or else the first
// that answers. Any other knows nothing of the keys so far, and would grant
// them all again.
//
// An old copy of that cluster has its id. So the pin also keeps the time of the latest
// answer, which each request carries for the store to check.
type Pin struct {
	cluster atomic.Pointer[string]
	seen    atomic.Int64 // a clock.Time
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

func (p *Pin) accept(cluster string) bool {
	if cluster != "" {
		p.cluster.CompareAndSwap(nil, &cluster)
	}
	return p.Cluster() == cluster
}

// Seen returns the store's time in its latest answer, or zero before the first.
func (p *Pin) Seen() time.Time { return clock.Time(p.seen.Load()).UTC() }

func (p *Pin) saw(now time.Time) {
	for t := int64(clock.Of(now)); ; {
		if seen := p.seen.Load(); seen >= t || p.seen.CompareAndSwap(seen, t) {
			return
		}
	}
}
