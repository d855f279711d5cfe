package once

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/fingerprint"
	"github.com/onceward/onceward/internal/guard/notes"
)

// emptyObject is how a stored result starts if its value was written as {}.
var emptyObject = fmt.Appendf(nil, `{"onceward":%d,"value":{}`, envelope.Version)

// encode returns the result to commit for value and failure, which may be nil. It never fails,
// because the effect has already happened and must be recorded. If value cannot be stored without
// loss, the result holds the reason instead.
func encode[T any](value T, failure error) []byte {
	if raw, ok := any(value).(envelope.Raw); ok {
		return raw
	}
	s := envelope.Of[*any]{Version: envelope.Version, Value: new(any(value))}
	if failure != nil {
		s.Error, s.Codes = new(notes.Clip(failure.Error(), notes.MaxLineBytes)), digestsOf(failure)
	}
	data, err := json.Marshal(&s, jsonOptions)
	v := indirect(value)
	switch {
	case errors.Is(err, envelope.ErrNoResult):
		err = envelope.ErrNoResult
	case err != nil:
	case len(data) > api.MaxResultBytes:
		err = fmt.Errorf("%d bytes is over the limit of %d", len(data), api.MaxResultBytes)
	case v.Kind() == reflect.Struct && bytes.HasPrefix(data, emptyObject) && !v.IsZero() && !isProtobuf(v.Type()):
		err = errors.New("none of its fields has a place in JSON")
	default:
		err = checkReplayable(value)
	}
	if err != nil {
		s.Value, s.NotKept = nil, notes.Clip(err.Error(), notes.MaxLineBytes)
		data, _ = json.Marshal(&s) // This cannot fail, since only clipped, valid text is left.
	}
	return data
}

// checkReplayable returns an error if a replay of value would lack some of its data.
func checkReplayable[T any](value T) error {
	if _, known := any(value).(envelope.Lossless); known {
		return nil
	}
	var checker lossChecker
	err := checker.check(reflect.ValueOf(value))
	if err != nil || !checker.custom {
		return err
	}
	// A type with its own JSON methods may write JSON that it cannot read back, or that it reads
	// only in part, so try a round trip.
	var replayed T
	written := jsonOf(reflect.ValueOf(value))
	if err := json.Unmarshal(written, &replayed, jsonOptions); err != nil {
		return fmt.Errorf("its type cannot read its own JSON: %w", err)
	}
	if fingerprint.JSON(written) != fingerprint.JSON(jsonOf(reflect.ValueOf(&replayed).Elem())) {
		return errors.New("its type does not read back all of its own JSON")
	}
	return nil
}

// replay decodes the result of a committed record.
func replay[T any](record api.Record) *tryResult[T] {
	res := &tryResult[T]{Result: Result[T]{Replayed: true}, record: record, owner: record.Key}
	var s envelope.Of[jsontext.Value]
	err := json.Unmarshal(record.Result, &s)
	switch {
	case record.Redacted:
		res.cause = errors.New("it has been erased, and with it whether the work succeeded")
	case err != nil || s.Version == 0:
		res.cause = errors.New("the record's result was not stored by once.Do")
	case s.Version != envelope.Version:
		res.cause = fmt.Errorf("it is in format %d, and this release reads %d", s.Version, envelope.Version)
	case s.Error != nil:
		res.Value, _ = decode[T](s)
		res.code, res.cause = Failed, &replayedFailure{*s.Error, s.Codes}
		return res
	default:
		res.Value, res.cause = decode[T](s)
	}
	if res.cause != nil {
		res.code = NotKept
	}
	return res
}

// decode reads the stored value as a T. T may gain and lose fields between a run and its replay.
// But if the stored value has unknown members and nothing else to give T, decode returns an error,
// so that the caller does not take a zero T for the result.
func decode[T any](s envelope.Of[jsontext.Value]) (value T, err error) {
	if s.Value == nil {
		return value, errors.New(cmp.Or(s.NotKept, "no value was stored"))
	}
	err = json.Unmarshal(s.Value, &value, jsonOptions)
	if err == nil && indirect(&value).IsZero() {
		err = json.Unmarshal(s.Value, new(T), jsonOptions, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return *new(T), fmt.Errorf("it does not fit the result's type: %w", err)
	}
	return value, nil
}

// indirect follows pointers until it reaches a value or a nil pointer.
func indirect(value any) reflect.Value {
	v := reflect.ValueOf(value)
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	return v
}

// maxDigests is how many of the errors inside a final error are stored.
const maxDigests = 16

// digestOf returns the code that identifies err in a stored result. An error's identity does not
// outlive its process, so the code is made from its text. The text is hashed, because a wrapping
// error may have hidden it on purpose.
func digestOf(err error) string {
	sum := sha256.Sum256([]byte(err.Error()))
	return hex.EncodeToString(sum[:8])
}

// digestsOf returns the digests of failure and of the errors that it wraps. If there are too many
// it keeps the innermost, since those are the sentinels.
func digestsOf(failure error) (digests []string) {
	for queue := []error{failure}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == nil {
			continue
		}
		if digest := digestOf(queue[0]); !slices.Contains(digests, digest) {
			digests = append(digests[max(len(digests)+1-maxDigests, 0):], digest)
		}
		switch err := queue[0].(type) { //nolint:errorlint // this is the walk down the chain
		case interface{ Unwrap() error }:
			queue = append(queue, err.Unwrap())
		case interface{ Unwrap() []error }:
			queue = append(queue, err.Unwrap()...)
		}
	}
	return digests
}

// replayedFailure is a final error as it is read from the store.
type replayedFailure struct {
	text    string
	digests []string
}

func (f *replayedFailure) Error() string { return f.text }

// Is reports whether the original error was target, or wrapped it.
func (f *replayedFailure) Is(target error) bool {
	// Records that the first release stored have the text of the error, but no digests.
	return slices.Contains(f.digests, digestOf(target)) || target.Error() == f.text
}
