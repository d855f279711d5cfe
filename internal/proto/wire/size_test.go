package wire

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
)

// longest has the limit of each text field, at which its length takes the most bytes.
var longest = map[string]int{
	"Namespace": api.MaxNamespaceBytes, "Key": api.MaxKeyBytes, "Step": api.MaxKeyBytes, "Note": api.MaxNoteBytes,
	"Fingerprint": api.MaxFingerprintBytes, "Attempt": api.MaxAttemptBytes,
}

// lastTime is later than any deadline: the store's time stays below the largest token.
var lastTime = time.UnixMicro(int64(api.MaxToken)).Add(api.MaxTTL)

// largest returns a value like v with every field at its largest. It uses reflection so
// that a field which is added later is counted too.
func largest[T any](t *testing.T, v T) T {
	filled := reflect.New(reflect.TypeOf(v)).Elem()
	for field, value := range filled.Fields() {
		switch p := value.Addr().Interface().(type) {
		case *string:
			*p = strings.Repeat("x", max(longest[field.Name], 1))
		case *[]byte:
			*p = make([]byte, api.MaxResultBytes)
		case *api.State:
			*p = api.StateCommitted
		case *api.Token:
			*p = api.MaxToken
		case *int:
			*p = math.MaxInt
		case *bool:
			*p = true
		case *time.Duration:
			*p = api.MaxTTL
		case *time.Time:
			*p = lastTime
		default:
			t.Fatalf("%T.%s has a type that this test does not know", v, field.Name)
		}
	}
	v, _ = reflect.TypeAssert[T](filled)
	return v
}

// Replicas decide by these which answers fit a batch, so a change would make two releases
// apply one entry differently.
func TestTheOverheadsAreThoseOfTheFirstRelease(t *testing.T) {
	if op, result := Size([]api.Op{api.Lookup{}}), RecordSize(new(api.Record)); op != 64 || result != 128 {
		t.Errorf("an operation counts %d bytes extra and a result %d, want 64 and 128", op, result)
	}
}

func TestSizeBoundsTheLargestOperations(t *testing.T) {
	for _, kind := range Kinds() {
		ops := []api.Op{largest(t, (&Op{Op: kind}).API())}
		if got, bound := len(EncodeUntraced(ops)), Size(ops); got > bound {
			t.Errorf("a %s takes %d bytes, and is counted as %d", kind, got, bound)
		}
	}
}

func TestRecordSizeBoundsTheLargestAnswers(t *testing.T) {
	open := largest(t, api.Record{})
	open.Traceparent = ""
	settled := open
	open.State, open.Result, open.ExpiresAt = api.StateInDoubt, nil, time.Time{}
	open.Redacted = false
	settled.LeaseUntil, settled.InDoubtSince, settled.QuietSince = time.Time{}, time.Time{}, time.Time{}

	for _, r := range []api.Record{open, settled} {
		answer := api.Answer{Outcome: api.InProgress, Record: r, Now: lastTime} // the longest outcome
		if got, bound := len(EncodeResults([]api.Result{{Answer: answer}}, nil)), RecordSize(&r); got > bound {
			t.Errorf("an answer that is %s takes %d bytes, and is counted as %d", r.State, got, bound)
		}
	}
}
