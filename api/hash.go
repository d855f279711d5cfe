package api

import "context"

// StateHash is a digest of all that one node has stored, as of one entry of the
// log. Nodes of one cluster and one release have the same hash at the same
// index, unless one of them is damaged.
type StateHash struct {
	Name    string `json:"name"`    // the node's name
	Index   uint64 `json:"index"`   // the last entry that the hash covers
	Hash    string `json:"hash"`    // opaque text
	Records int    `json:"records"` // including those expired but not yet deleted
}

// stateHasher is a [Backend] that can hash its state.
type stateHasher interface {
	StateHash(ctx context.Context, index uint64) (StateHash, error)
}

// StateHash hashes the state of the node behind the store. If the node has not yet applied the
// entry at index, the call waits and hashes the first state that includes it. To compare idle
// nodes, give each the leader's [Status.AppliedIndex]. To compare busy ones, give an index that
// none has reached yet. It needs no quorum.
//
// Hashing reads every record and can be slow. So if ctx has a deadline, that replaces the store's
// timeout, even if it is later.
func (a *Admin) StateHash(ctx context.Context, index uint64) (StateHash, error) {
	hasher, ok := a.store.backend.(stateHasher)
	if !ok {
		return StateHash{}, refuse(Invalid, "this store's backend cannot hash its state")
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.store.timeout)
		defer cancel()
	}
	return hasher.StateHash(ctx, index)
}
