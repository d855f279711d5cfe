package wire

import "github.com/onceward/onceward/api"

// What an operation or a result takes beyond its text and result, at most.
const (
	opOverhead     = 64
	resultOverhead = 128
)

// Size returns how much of [api.MaxBatchBytes] prepared operations take. Their
// [Batch] is no larger.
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

// RecordSize returns how much of [api.MaxBatchBytes] an answer with r takes.
// Its [Result] is no larger. Replicas decide by it which answers fit a batch,
// so it is part of the entry version.
func RecordSize(r *api.Record) int {
	return resultOverhead + len(r.Namespace) + len(r.Key) + len(r.Step) + len(r.Fingerprint) + len(r.Note) + len(r.Result)
}
