package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

// The settled records here are more than one page may read.
func TestAPageIsBoundedAndReadsOnlyTheRecordsOfItsState(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir(), engine.Options{})
	for i := range 40 {
		do(t, store, api.Mark{Key: fmt.Sprint(i), Result: make([]byte, api.MaxResultBytes)}, api.Claimed)
	}
	do(t, store, api.Claim{Key: "pending", Lease: time.Hour}, api.Claimed)
	do(t, store, api.Seal{Key: "sealed"}, api.OK)

	for filter, want := range map[api.List]string{
		{State: api.StatePending}: "[1]", {State: api.StateSealed}: "[1]", {OlderThan: time.Hour}: "[0 0]",
	} {
		var sizes []int
		for list, more := filter, true; more; more = list.Cursor != "" {
			page, err := store.List(t.Context(), list)
			must(t, err)
			sizes, list.Cursor = append(sizes, len(page.Records)), page.Next
		}
		if fmt.Sprint(sizes) != want {
			t.Errorf("%+v: got pages of %v, want %s", filter, sizes, want)
		}
	}
}
