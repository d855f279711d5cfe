package state

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
)

// machineWithoutJobs returns a machine whose scout works only when the test calls [runScout].
func machineWithoutJobs(t *testing.T) *Machine {
	m := openMachine(t, vfs.NewMem(), false, true)
	m.stopJobs()
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func runScout(t *testing.T, m *Machine) error {
	select {
	case s := <-m.scouting:
		return m.makeSurvey(t.Context(), s)
	default:
		return nil
	}
}

// markMany marks keys from "0" upwards, which expire in a second, and hands them to Pebble.
func markMany(t *testing.T, m *Machine, count int, result []byte) {
	var marks [][]api.Op
	for i := range count {
		marks = append(marks, []api.Op{api.Mark{Namespace: "n", Key: fmt.Sprint(i), Attempt: "a", TTL: time.Second, Result: result}})
	}
	applyOps(t, m, marks...)
	forget(t, m)
}

func sweepAnHourLater(m *Machine, limit int, batches ...[]api.Op) error {
	_, err := m.Apply(Entry{Index: m.Position().Index + 1, Stamp: clock.Time(0).Add(time.Hour), Sweep: limit, Batches: batches})
	return err
}

// One replica has every change in Pebble before each entry, and no scout. The other writes and
// scouts at random moments. Keys and steps are used again while their records wait to be swept.
func TestReplicasSweepAlikeWhateverTheirBuffersAndScoutsHold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	plain, quick := machineWithoutJobs(t), machineWithoutJobs(t)
	var now clock.Time
	surveyed := 0
	for index := uint64(1); index <= 2000; index++ {
		now = now.Add(time.Duration(random.IntN(3)) * time.Millisecond)
		entry := Entry{Index: index, Stamp: now, Sweep: random.IntN(3), Batches: [][]api.Op{nil}}
		if index%200 > 150 { // Let the sweep catch up now and then.
			entry.Sweep *= 4
		}
		for range random.IntN(5) {
			mark := api.Mark{
				Namespace: "n", Key: fmt.Sprint(random.IntN(200)), Attempt: "a", TTL: time.Duration(1+random.IntN(20)) * time.Millisecond,
			}
			if random.IntN(2) == 0 {
				mark.Step = fmt.Sprint(random.IntN(40))
			}
			entry.Batches[0] = append(entry.Batches[0], mark)
		}
		must(t, plain.flushBuffer())
		switch random.IntN(20) {
		case 0:
			forget(t, quick)
		case 1, 2:
			must(t, runScout(t, quick))
		}
		if entry.Sweep > 0 && quick.buffer.surveyed(entry.Sweep) != nil {
			surveyed++
		}
		want, err := plain.Apply(entry)
		must(t, err)
		got, err := quick.Apply(entry)
		must(t, err)
		equal(t, index, got, want)
		equal(t, index, quick.buffer.sweptTo, plain.buffer.sweptTo)
		if entry.Sweep > 0 && quick.Position().NextExpiry > plain.Position().NextExpiry {
			t.Fatalf("after entry %d, the next expiry is too late", index)
		}
		if index%50 == 0 {
			want, err := plain.Hash(t.Context(), index)
			must(t, err)
			got, err := quick.Hash(t.Context(), index)
			must(t, err)
			equal(t, index, got, want)
		}
	}
	if surveyed < 200 {
		t.Errorf("only %d sweeps used a survey", surveyed)
	}
}

func TestSmallSweepsShareOnePebbleBatch(t *testing.T) {
	m := machineWithoutJobs(t)
	markMany(t, m, 100, nil)
	written := m.buffer.written
	for i := range 49 {
		must(t, sweepAnHourLater(m, 2, []api.Op{api.Mark{Namespace: "new", Key: fmt.Sprint(i), Attempt: "a", TTL: time.Hour}}))
	}
	equal(t, "the last entry written", m.buffer.written, written)
	must(t, sweepAnHourLater(m, 2))
	equal(t, "the last entry written once the sweep has ended", m.buffer.written, m.Position().Index)
}

func TestASurveyedSweepStopsAtItsLimitOfBytes(t *testing.T) {
	const each = maxSweepBytes / api.MaxResultBytes
	m := machineWithoutJobs(t)
	markMany(t, m, each+3, make([]byte, api.MaxResultBytes))
	must(t, errors.Join(sweepAnHourLater(m, 1), runScout(t, m)))
	equal(t, "the records in a sweep", len(m.buffer.surveyed(100).records), each)
}

func TestTheScoutStopsRatherThanPassALiveRecord(t *testing.T) {
	m := machineWithoutJobs(t)
	markMany(t, m, 10, nil)
	stray := &rules.Record{Name: rules.Name{Namespace: "n", Key: "5"}, State: api.StateCommitted, Deadline: clock.Time(0).Add(time.Minute)}
	w := writer{batch: m.db.NewBatch()}
	w.set(appendExpiryKey(nil, stray.Deadline, stray.Name), stray)
	must(t, errors.Join(w.err, w.batch.Commit(pebble.NoSync), sweepAnHourLater(m, 1)))
	if err := runScout(t, m); !errors.Is(err, errCorruptIndex) {
		t.Errorf("got %v", err)
	}
}

func TestTheScoutRestsOnlyWhileItIsAheadOfTheSweep(t *testing.T) {
	const turns = 10
	for swept, rests := range map[int64]int{0: turns, scoutTurn: turns - readsPerRecord, turns * scoutTurn: 0} {
		synctest.Test(t, func(t *testing.T) {
			m, began := new(Machine), time.Now()
			pace := m.pacer(t.Context())
			m.deleted.Add(swept)
			for range turns * scoutTurn {
				must(t, pace())
			}
			equal(t, swept, time.Since(began), time.Duration(rests)*scoutRest)
		})
	}
}
