package state

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

func applyOps(t *testing.T, m *Machine, batches ...[]api.Op) [][]api.Result {
	t.Helper()
	results, err := m.Apply(Entry{Index: m.Position().Index + 1, Stamp: 1, Batches: batches})
	must(t, err)
	return results
}

// forget drops the layers, so that every record must be read from Pebble.
func forget(t *testing.T, m *Machine) {
	t.Helper()
	must(t, m.flushBuffer())
	must(t, m.change(func() error { m.buffer.rotateLayers(); m.buffer.rotateLayers(); m.publish(); return nil }))
}

func TestAFetchedRecordGivesWayToItsEntrysOwnChanges(t *testing.T) {
	m := machineWith(t, false)
	var claims, commits, lookups []api.Op
	for i := range 20 * readsPerFetcher {
		key := fmt.Sprint(i)
		claims = append(claims, api.Claim{Namespace: "n", Key: key, Attempt: "a", Lease: time.Hour, TTL: time.Hour})
		lookups = append(lookups, api.Lookup{Namespace: "n", Key: key})
	}
	for _, granted := range applyOps(t, m, claims)[0] {
		r := granted.Record
		commits = append(commits, api.Commit{Namespace: "n", Key: r.Key, Token: r.Token, Result: []byte(r.Key)})
	}
	forget(t, m)

	results := applyOps(t, m, lookups, commits, lookups)
	for i, after := range results[2] {
		if before := results[0][i]; before.Record.State != api.StatePending || string(after.Record.Result) != fmt.Sprint(i) {
			t.Fatalf("key %d is %+v, and after its commit %+v", i, before, after)
		}
	}
}

func TestFetchingAheadStopsAtItsLimit(t *testing.T) {
	m := machineWith(t, false)
	var lookups [][]api.Op
	result := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, api.MaxResultBytes) }
	for i := range 40 {
		applyOps(t, m, []api.Op{api.Mark{Namespace: "n", Key: fmt.Sprint(i), Attempt: "a", TTL: time.Hour, Result: result(i)}})
		lookups = append(lookups, []api.Op{api.Lookup{Namespace: "n", Key: fmt.Sprint(i)}})
	}
	forget(t, m)

	var results [][]api.Result
	held := 0
	must(t, m.read(func(s *readState) (err error) {
		results, err = s.lookUp(lookups)
		for _, r := range s.stored.fetched {
			if r != nil {
				held += len(r.Result)
			}
		}
		return err
	}))
	if held < maxFetchBytes || held > maxFetchBytes+maxFetchers*api.MaxResultBytes {
		t.Errorf("%d bytes were fetched ahead", held)
	}
	for i := range results {
		if !bytes.Equal(results[i][0].Record.Result, result(i)) {
			t.Errorf("key %d has the wrong result", i)
		}
	}
}

func TestTheSweepStopsRatherThanDeleteALiveRecord(t *testing.T) {
	for _, inMemory := range []bool{true, false} {
		m := machineWith(t, false, "a1", "b1")
		if !inMemory {
			forget(t, m)
		}
		stray := &rules.Record{Name: rules.Name{Namespace: "n", Key: "b"}, State: api.StateCommitted, Deadline: 2}
		w := writer{batch: m.db.NewBatch()}
		w.set(appendExpiryKey(nil, stray.Deadline, stray.Name), stray)
		must(t, errors.Join(w.err, w.batch.Commit(pebble.NoSync)))

		_, err := m.Apply(Entry{Index: m.Position().Index + 1, Stamp: clock.Time(3), Sweep: 10})
		if !errors.Is(err, errCorruptIndex) {
			t.Errorf("with the record in memory (%t): got %v", inMemory, err)
		}
	}
}
