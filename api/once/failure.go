package once

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// maxCodes is how many of the errors inside a final error are remembered.
const maxCodes = 16

// codeOf returns what an error is known by in a stored result. Its identity ends
// with the process, so that is its text. It is a digest of the text, since a wrapper
// may have hidden that on purpose.
func codeOf(err error) string {
	sum := sha256.Sum256([]byte(err.Error()))
	return hex.EncodeToString(sum[:8])
}

// codesOf returns the codes of failure and the errors that it wraps. If there are too
// many it keeps the innermost, since those are the sentinels.
func codesOf(failure error) (codes []string) {
	for queue := []error{failure}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == nil {
			continue
		}
		if code := codeOf(queue[0]); !slices.Contains(codes, code) {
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
	// The first release stored only the text.
	return slices.Contains(f.codes, codeOf(target)) || target.Error() == f.text
}
