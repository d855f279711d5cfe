package wire

import "github.com/onceward/onceward/api"

// These bound the encoded size of an operation and of an answer, apart from their text and result.
const (
	opOverhead     = 64
	resultOverhead = 128
)

// Size returns how much of [api.MaxBatchBytes] the prepared operations use. Their encoded [Batch]
// is no larger, apart from the actors that a server adds, and from traceparents. No limit counts those,
// so that tracing a call cannot make it fail.
func Size(ops []api.Op) int {
	size := 0
	for _, op := range ops {
		f := Flatten(op)
		size += opOverhead + len(f.Namespace) + len(f.Key) + len(f.Step) + len(f.Attempt) + len(f.Result) +
			optionalSize(f.Fingerprint) + optionalSize(f.Note)
	}
	return size
}

// optionalSize returns the size of an optional field.
func optionalSize(text string) int {
	if text == api.Empty {
		return 0
	}
	return len(text)
}

// RecordSize returns how much of [api.MaxBatchBytes] an answer with r uses. Its encoded [Result] is
// no larger, apart from a traceparent. Every replica uses this size to decide which answers fit in a
// batch, so changing it needs a new version of the rules.
func RecordSize(r *api.Record) int {
	return resultOverhead + len(r.Namespace) + len(r.Key) + len(r.Step) + len(r.Fingerprint) + len(r.Note) + len(r.Result)
}
