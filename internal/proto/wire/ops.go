package wire

import (
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// ReadOnly reports whether ops are all lookups.
func ReadOnly(ops []api.Op) bool {
	for _, op := range ops {
		if _, ok := op.(api.Lookup); !ok {
			return false
		}
	}
	return true
}

// Traced reports whether any of ops has a traceparent.
func Traced(ops []api.Op) bool {
	return slices.ContainsFunc(ops, func(op api.Op) bool { return Flatten(op).Traceparent != "" })
}

// Waiting reports whether ops is a lookup that waits, and returns it. Such a lookup always comes
// alone.
func Waiting(ops []api.Op) (api.Lookup, bool) {
	lookup, ok := ops[0].(api.Lookup)
	return lookup, ok && lookup.Wait > 0
}

// CheckSize refuses a batch that is over [api.MaxBatchBytes]. A single valid operation is always
// smaller.
func CheckSize(ops []api.Op) error {
	if len(ops) == 1 {
		return nil
	}
	if size := Size(ops); size > api.MaxBatchBytes {
		return fault.New(api.TooLarge, "ops: %d bytes is over the limit of %d a batch", size, api.MaxBatchBytes)
	}
	return nil
}
