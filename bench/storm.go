package bench

import (
	"context"
	"sync"
)

// claimsPerKey is how many times the storm workload claims each key.
const claimsPerKey = 16

// storm counts the answers for each key, and forgets the key once all are in. Its size therefore
// depends on the number of callers, and not on the length of the run.
type storm struct {
	mu   sync.Mutex
	keys map[uint64]answers
}

type answers struct{ all, grants int }

// contend is the storm's task. Half of a key's claims are made together, so that they race. The
// other half come after every caller has had a few more turns, and mostly find the key committed.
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
	seen := r.storm.count(key, granted)
	if seen.all == claimsPerKey {
		return r.kept.ExpectOneGrant(key, seen.grants)
	}
	return nil
}

func (s *storm) count(key uint64, granted bool) answers {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.keys[key]
	seen.all++
	if granted {
		seen.grants++
	}
	s.keys[key] = seen
	if seen.all == claimsPerKey {
		delete(s.keys, key)
	}
	return seen
}

// checkStormEdges checks the keys that are left. They are from the start and the end of the run,
// and got only some of their claims.
func (r *run) checkStormEdges() error {
	for key, seen := range r.storm.keys {
		if err := r.kept.ExpectOneGrant(key, seen.grants); err != nil {
			return err
		}
	}
	return nil
}
