package once

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
)

// formatVersion is that of a stored result. Every later release must read it.
const formatVersion = 1

// stored is a record's result. It has a value or the reason that it has none,
// and an error too if the work failed for good.
type stored[V any] struct {
	Version int     `json:"onceward"`
	Value   V       `json:"value,omitzero"`
	NotKept string  `json:"not_kept,omitzero"`
	Error   *string `json:"error,omitzero"`
}

// encode never fails: by now the effect has happened, and that must be recorded
// whatever becomes of the value.
func encode(value any, failure error) []byte {
	s := stored[*any]{Version: formatVersion}
	if failure != nil {
		s.Error = new(clip(failure.Error(), maxReasonBytes))
	}
	s.Value = &value
	data, err := json.Marshal(&s, asJSON)
	if err == nil && len(data) <= api.MaxResultBytes {
		return data
	} else if err == nil {
		err = fmt.Errorf("%d bytes is over the limit of %d", len(data), api.MaxResultBytes)
	}
	s.Value, s.NotKept = nil, clip(err.Error(), maxReasonBytes)
	data, _ = json.Marshal(&s) // only clipped text is left
	return data
}

// replay ends a try with the result of a committed record.
func replay[T any](record api.Record) *ending[T] {
	end := &ending[T]{Result: Result[T]{Replayed: true}, record: record}
	var s stored[jsontext.Value]
	switch err := json.Unmarshal(record.Result, &s); {
	case err != nil || s.Version == 0:
		end.cause = errors.New("the record's result was not stored by once.Do")
	case s.Version != formatVersion:
		end.cause = fmt.Errorf("it is in format %d, and this release reads %d", s.Version, formatVersion)
	case s.Error != nil:
		end.Value, _ = decode[T](s)
		end.code, end.cause = Failed, errors.New(*s.Error)
		return end
	default:
		end.Value, end.cause = decode[T](s)
	}
	if end.cause != nil {
		end.code = NotKept
	}
	return end
}

// decode lets T gain and lose fields between a run and its replay, but does not
// pass off a value of which nothing fits as T's zero.
func decode[T any](s stored[jsontext.Value]) (value T, err error) {
	if s.Value == nil {
		return value, errors.New(cmp.Or(s.NotKept, "no value was stored"))
	}
	if err = json.Unmarshal(s.Value, &value, asJSON); err == nil && isBlank(reflect.ValueOf(&value)) {
		err = json.Unmarshal(s.Value, new(T), asJSON, json.RejectUnknownMembers(true))
	}
	if err != nil {
		var none T
		return none, fmt.Errorf("it does not fit the result's type: %w", err)
	}
	return value, nil
}

func isBlank(v reflect.Value) bool {
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	return v.IsZero()
}
