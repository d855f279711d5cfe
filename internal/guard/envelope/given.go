package envelope

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/textfile"
)

// Given is the JSON of a result that an operator or a reconciler gives for a key in doubt. It is nil if
// they give none.
type Given []byte

// Raw is a result that once stores as it is, with no envelope, for callers that claim keys by themselves.
type Raw []byte

// ErrNoResult is stored as the reason why a key that was settled with a nil [Given] has no value.
var ErrNoResult = errors.New("it was settled with no result")

func (Given) lossless() {}

// MarshalJSON returns g, or [ErrNoResult].
func (g Given) MarshalJSON() ([]byte, error) {
	if g == nil {
		return nil, ErrNoResult
	}
	return g, nil
}

// Failure returns the error to store beside g if the work failed for good. A string is its text, so that
// a Go caller can match it with a sentinel.
func (g Given) Failure() error {
	if text := Text(jsontext.Value(g)); jsontext.Value(g).Kind() == '"' && len(text) <= 1<<10 {
		return errors.New(text)
	}
	return errors.New("it was settled as a failure")
}

// CheckNotEmpty refuses a result that is there but empty, which usually comes from a failed download or
// an unset variable. The mistake would last, because a caller that has a result does not ask again.
func (g Given) CheckNotEmpty() error {
	if g != nil && strings.TrimSpace(Text(textfile.Decode(g))) == "" {
		return errors.New("the result is empty, and retries would get that; give the real one, or none")
	}
	return nil
}

// Stored returns the bytes to commit for g. It fails if they would not replay as intended.
func (g Given) Stored(failed bool) ([]byte, error) {
	s := Of[jsontext.Value]{Version: Version, Value: jsontext.Value(g)}
	if g == nil {
		s.NotKept = ErrNoResult.Error()
	}
	if failed {
		s.Error = new(g.Failure().Error())
	}
	stored, err := json.Marshal(s, jsontext.PreserveRawStrings(true))
	switch {
	case err != nil:
		return nil, err
	case len(stored) > api.MaxResultBytes:
		return nil, fmt.Errorf("%d bytes is over the limit of %d", len(stored), api.MaxResultBytes)
	}
	return stored, Check(s.Value)
}
