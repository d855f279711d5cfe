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
		size += opOverhead + textSize(op)
	}
	return size
}

func textSize(op api.Op) int {
	switch op := op.(type) {
	case api.Claim:
		return len(op.Namespace) + len(op.Key) + len(op.Step) + len(op.Attempt) + given(op.Fingerprint) + given(op.Note)
	case api.Commit:
		return len(op.Namespace) + len(op.Key) + len(op.Result) + given(op.Note)
	case api.Lookup:
		return len(op.Namespace) + len(op.Key) + len(op.Step)
	case api.Renew:
		return len(op.Namespace) + len(op.Key)
	case api.Abandon:
		return len(op.Namespace) + len(op.Key) + given(op.Note)
	case api.Release:
		return len(op.Namespace) + len(op.Key) + len(op.Step) + len(op.Attempt) + given(op.Note)
	case api.Reopen:
		return len(op.Namespace) + len(op.Key) + given(op.Note)
	case api.Seal:
		return len(op.Namespace) + len(op.Key) + given(op.Note)
	case api.Mark:
		return len(op.Namespace) + len(op.Key) + len(op.Step) + len(op.Attempt) + given(op.Fingerprint) + given(op.Note) + len(op.Result)
	}
	return 0
}

// given returns the size of an optional field.
func given(text string) int {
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
