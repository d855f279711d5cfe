package remote

import "sync/atomic"

// Pin holds endpoints to one cluster: the one it was given, or else the first
// that answers. Any other knows nothing of the keys so far, and would grant
// them all again.
type Pin struct{ cluster atomic.Pointer[string] }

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
