package check

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// replicas checks that no two nodes had different states at the same log index, that no two led in
// the same term, and that all ended with the same state.
func (j *judge) replicas(r *Result) {
	first, compared := map[uint64]history.Hash{}, map[uint64]bool{}
	final := map[uint64]int{} // how many nodes ended at each index
	for _, hash := range j.Hashes {
		if hash.Final {
			final[hash.Index]++
		}
		other, ok := first[hash.Index]
		if !ok {
			first[hash.Index] = hash
			continue
		}
		compared[hash.Index] = true
		if other.Hash != hash.Hash {
			r.fail("at index %d, %q has %d records with the hash %.12q, and %q has %d with %.12q",
				hash.Index, other.Name, other.Records, other.Hash, hash.Name, hash.Records, hash.Hash)
		}
	}
	together := slices.Contains(slices.Collect(maps.Values(final)), j.Setup.Nodes)
	if !together && len(j.Exits) == 0 { // The progress check reports an exit.
		r.fail("the nodes did not come to one index at the end; by index, there were %v", final)
	}

	leaders := map[uint64]string{}
	for _, term := range j.Terms {
		if other, ok := leaders[term.Number]; ok && other != term.Leader {
			r.fail("%q and %q both led in term %d", other, term.Leader, term.Number)
		}
		leaders[term.Number] = term.Leader
	}
	r.summarize("their hashes are equal at the end, and at each index compared (%d)", len(compared))
}

// progress checks that no node exited by itself, and that the cluster accepted writes whenever it
// should have.
func (j *judge) progress(r *Result) {
	for _, text := range slices.Concat(j.Exits, j.Stalls) {
		r.fail("%s", text)
	}
	r.summarize("writes went on whenever a majority was sound, and after every fault")
}
