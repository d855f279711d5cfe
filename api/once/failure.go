package once

import (
	"slices"

	"github.com/onceward/onceward/internal/notes"
)

// maxCodes is how many of the errors inside a final error are remembered.
const maxCodes = 16

// codeOf returns what an error is known by in a stored result. Its identity ends
// with the process, so that is its text.
func codeOf(err error) string { return notes.Clip(err.Error(), notes.MaxLineBytes) }

// codesOf returns the codes of the errors that failure wraps. If there are too
// many it keeps the innermost, since those are the sentinels.
func codesOf(failure error) (codes []string) {
	own := codeOf(failure)
	for queue := []error{failure}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == nil {
			continue
		}
		if code := codeOf(queue[0]); code != own && !slices.Contains(codes, code) {
			codes = append(codes[max(len(codes)+1-maxCodes, 0):], code)
		}
		switch err := queue[0].(type) { //nolint:errorlint // this is the walk down the chain
		case interface{ Unwrap() error }:
			queue = append(queue, err.Unwrap())
		case interface{ Unwrap() []error }:
			queue = append(queue, err.Unwrap()...)
		}
	}
	return codes
}

// replayedFailure is a final error as it is read from the store.
type replayedFailure struct {
	text  string
	codes []string
}

func (f *replayedFailure) Error() string { return f.text }

// Is reports whether the original error was target, or wrapped it.
func (f *replayedFailure) Is(target error) bool {
	code := codeOf(target)
	return code == f.text || slices.Contains(f.codes, code)
}
