package state

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/proto/wire"
)

// These are the steps and the checks of [TestMachineMatchesModel] that concern tasks, events and totals.

func (h *history) run(entry Entry) ([][]api.Result, error) {
	h.log = append(h.log, entry)
	return h.machine.Apply(entry)
}

func (h *history) doTask(t *rapid.T) {
	namespace, stamp := pick(t, namespaces...), drawStamp(t, h.model)
	var stored []string
	for _, r := range h.model.stored() {
		if r.Namespace == namespace {
			stored = append(stored, r.Key)
		}
	}
	tasks := pick(t,
		[]*wire.Task{{Kind: wire.Task_LAPSE, Keys: stored}},
		[]*wire.Task{{Kind: wire.Task_TRIM}},
		[]*wire.Task{{Kind: wire.Task_SET_POLICY, KeepAll: new(pick(t, true, false)), KeepHistory: new(pick(t, durations...).Microseconds())}},
		[]*wire.Task{{Kind: wire.Task_BEGIN_PURGE}, {Kind: wire.Task_PURGE, Keys: stored[len(stored)/2:]}})
	for _, task := range tasks {
		task.Namespace = namespace
	}
	t.Logf("do %v at %v", tasks, stamp.Sub(epoch))
	entry := Entry{Index: h.model.index + 1, Version: rules.Version2, Stamp: clock.Of(stamp), Tasks: tasks}
	h.model.version = 2
	h.model.begin(entry.Index, stamp, 0)
	_, err := h.run(entry)
	must(t, err)
	if len(tasks) == 2 {
		h.model.lastToken = api.Token(h.machine.Position().LastEvent)
		for _, key := range tasks[1].Keys {
			delete(h.model.records, name{namespace, key})
		}
	}
}

// checkTotals runs the audit of Check, and compares what is counted with the model.
func (h *history) checkTotals(t *rapid.T) {
	counted := false
	must(t, h.machine.readWritten(func(r *reader, at meta) error {
		counted = at.counted
		return (&audit{state: r, seed: maphash.MakeSeed()}).run(context.Background())
	}))
	for i := 0; counted && i < len(namespaces); i++ {
		var want [3]int64
		for _, r := range h.model.stored() {
			for j, counts := range []bool{true, r.open(), r.open() && !h.model.now.Before(r.LeaseUntil)} {
				if counts && r.Namespace == namespaces[i] {
					want[j]++
				}
			}
		}
		page, err := h.machine.Namespaces(api.Namespaces{Namespace: namespaces[i]})
		must(t, err)
		n := page.Namespaces[0]
		equal(t, "the records, the open and those in doubt", [3]int64{n.Records, n.Open, n.InDoubt}, want)
	}
}

// checkTwin gives the same entries to a machine that never restarts, and writes its buffer only when it
// must. Replicas differ in just such ways, and must still store the same bytes.
func (h *history) checkTwin(t *rapid.T) {
	if h.everPaused {
		return
	}
	twin := openMachine(t, vfs.NewMem(), false, true)
	defer func() { must(t, twin.Close()) }()
	for entry := range slices.Values(h.log) {
		_, err := twin.Apply(entry)
		must(t, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	want, err := twin.Hash(ctx, 0)
	must(t, err)
	got, err := h.machine.Hash(ctx, 0)
	must(t, err)
	equal(t, "the hash", got, want)
}
