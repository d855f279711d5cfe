package bench

import (
	"context"
	"sync"
)

// claimsPerKey is how often the storm claims each key.
const claimsPerKey = 16

// storm counts the answers for each key until all are in, so its size goes by
// the callers and not by the length of the run.
type storm struct {
	mu   sync.Mutex
	keys map[uint64]answers
}

type answers struct{ all, grants int }

// contend makes half of a key's claims at once, to race. The other half come
// when every caller has had a few more turns, and mostly find it committed.
func (r *run) contend(ctx context.Context, n uint64) error {
	key := n / claimsPerKey
	if n%2 == 0 {
		const turns = 4
		key += turns*uint64(r.Callers)/claimsPerKey + 1
	}
	granted, err := r.kept.Contend(ctx, key)
	if err != nil {
		return err
	}
	if seen := r.storm.count(key, granted); seen.all == claimsPerKey {
		return r.kept.ExpectOneGrant(key, seen.grants)
	}
	return nil
}

func (s *storm) count(key uint64, granted bool) answers {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.keys[key]
	if seen.all++; granted {
		seen.grants++
	}
	if s.keys[key] = seen; seen.all == claimsPerKey {
		delete(s.keys, key)
	}
	return seen
}

// checkStormEdges checks the keys at the start and end of the run, which got
// only some of their claims.
func (r *run) checkStormEdges() error {
	for key, seen := range r.storm.keys {
		if err := r.kept.ExpectOneGrant(key, seen.grants); err != nil {
			return err
		}
	}
	return nil
}
