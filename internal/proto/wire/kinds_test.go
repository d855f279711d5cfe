package wire

import (
	"reflect"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
)

// This fails if a field of an operation is missing from Flatten, or from its row in kinds.
func TestEveryFieldOfEveryOperationSurvivesEncoding(t *testing.T) {
	if len(kinds) != len(Op_Kind_name) {
		t.Fatalf("kinds has %d rows, and batch.proto has %d kinds", len(kinds), len(Op_Kind_name))
	}
	for _, kind := range Kinds() {
		op := largest(t, (&Op{Op: kind}).API())
		if name := strings.ToLower(reflect.TypeOf(op).Name()); kind.Name() != name || Flatten(op).Kind != kind {
			t.Errorf("%s is named %q, builds a %T, and comes back as %s", kind, kind.Name(), op, Flatten(op).Kind)
		}
		requests, err := DecodeBatch(EncodeForPeer([]api.Op{op}))
		if err != nil || requests[0].Err != nil {
			t.Fatalf("%s: %v, %v", kind, err, requests)
		}
		if !reflect.DeepEqual(requests[0].Op, op) {
			t.Errorf("%s: a field was lost or changed", kind)
		}
		if allocs := testing.AllocsPerRun(10, func() { Flatten(op) }); allocs != 0 {
			t.Errorf("%s: Flatten allocates %v times", kind, allocs)
		}
	}
}
