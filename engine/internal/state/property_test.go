package state

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/disk"
	"github.com/onceward/onceward/internal/proto/clock"
	"github.com/onceward/onceward/internal/testing/sim"
)

// TestMachineMatchesModel runs random histories on a machine and on the model,
// and compares every answer, and every key in Pebble after every step.
//
// The histories are the same on each run. For others, pass -rapid.seed=N, or
// -rapid.seed=0 for a random seed; for more, -rapid.checks=N.
func TestMachineMatchesModel(t *testing.T) {
	usual := fixSeed(t)
	minted, reached := mintAll(t), map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		h := &history{model: newModel(minted), fs: sim.NewDisk(), sync: rapid.Bool().Draw(t, "sync"), reached: reached}
		h.machine = openMachine(t, h.fs, h.sync, true)
		defer func() { must(t, h.machine.Close()) }()

		h.apply(t)
		actions := []func(*rapid.T){
			h.apply, h.apply, h.apply, h.apply, h.apply, h.apply, h.read, h.read, h.list, h.list,
			h.doTask, h.doTask, h.applyOld, h.restart, h.pause, h.checkpoint, h.restore, h.crash, h.rotateLayers, h.refilter, h.readLate,
		}
		t.Repeat(map[string]func(*rapid.T){
			"step": func(t *rapid.T) {
				for range pick(t, 1, 1, 3) { // checking empties the buffer, so some go unchecked
					pick(t, actions...)(t)
				}
			},
			"": h.checkStored,
		})
		h.sweepAll(t)
		h.checkTwin(t)
	})
	if usual {
		checkReached(t, reached)
	}
}

// fixSeed sets rapid's seed unless the user has, and reports whether the run
// will have the usual histories.
func fixSeed(t *testing.T) (usual bool) {
	chosen := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { chosen[f.Name] = true })
	seed := flag.Lookup("rapid.seed").Value
	if chosen["rapid.seed"] || seed.String() != "0" {
		return false
	}
	must(t, seed.Set("1"))
	t.Cleanup(func() { must(t, seed.Set("0")) })
	return !testing.Short() && !chosen["rapid.checks"] && !chosen["rapid.steps"]
}

// checkReached fails if the histories left out an answer that the contract has.
// Each is an operation, its outcome, and the state of the record in the answer. Some
// must also have come in a given condition of the store.
func checkReached(t *testing.T, reached map[string]int) {
	const (
		held    = "pending in_doubt committed"
		settled = "committed released sealed"
		all     = "absent pending in_doubt " + settled
	)
	want := map[string]string{
		"claim claimed": "pending", "claim replay": "committed", "claim in_progress": "pending",
		"claim in_doubt": "in_doubt", "claim step_held": held, "claim mismatch": held,
		"claim stale": "released", "claim sealed": "sealed", "claim expired": "absent",

		"takeover claimed": "pending", "takeover replay": "committed", "takeover in_progress": "pending",
		"takeover in_doubt": "in_doubt", "takeover mismatch": held,
		"takeover stale": "absent released", "takeover sealed": "sealed", "takeover expired": "absent",

		"mark claimed": "committed", "mark replay": "committed", "mark in_progress": "pending",
		"mark in_doubt": "in_doubt", "mark step_held": held, "mark mismatch": held,
		"mark stale": "released", "mark sealed": "sealed", "mark expired": "absent",

		"seal ok": "sealed", "seal replay": "committed", "seal in_progress": "pending",
		"seal in_doubt": "in_doubt", "seal expired": "absent",

		"commit ok": "committed", "commit stale": all, "commit mismatch": "committed",
		"renew ok": "pending", "renew stale": all,
		"abandon ok": "in_doubt", "abandon stale": all,
		"release ok": "released", "release stale": all,
		"withdrawal ok": "released", "withdrawal stale": all,
		"reopen ok": "released", "reopen stale": all,
		"reconcile claimed": "pending", "reconcile in_progress": "pending", "reconcile in_doubt": "in_doubt",
		"lookup ok": all, "redact ok": all,

		"version 1: takeover claimed": "pending", "version 1 after 2: takeover claimed": "pending",

		"paused: claim paused": "none", "paused: takeover paused": "none",
		"paused: reconcile claimed": "pending", "paused: mark claimed": "committed", "paused: claim replay": "committed",
		"paused: commit ok": "committed", "paused: seal ok": "sealed", "paused: reopen ok": "released",
	}
	for _, answer := range slices.Sorted(maps.Keys(want)) {
		for state := range strings.FieldsSeq(want[answer]) {
			if reached[answer+" "+state] == 0 {
				t.Errorf("no history reached %s with a record that is %s", answer, state)
			}
		}
	}
}

func kindOf(op api.Op) string {
	if claim, ok := op.(api.Claim); ok && claim.Reconcile {
		return "reconcile"
	} else if ok && claim.Takeover != 0 {
		return "takeover"
	}
	if release, ok := op.(api.Release); ok && release.Attempt != "" {
		return "withdrawal"
	}
	return strings.ToLower(reflect.TypeOf(op).Name())
}

// history is a machine and a model that have been through the same steps.
type history struct {
	machine    *Machine
	model      *model
	fs         *sim.Disk
	sync       bool
	saved      []*model // the model at each checkpoint
	savedLogs  [][]Entry
	log        []Entry // what has made the state, unless a pause has changed that too
	everPaused bool
	reached    map[string]int
}

func openMachine(t rapid.TB, fs vfs.FS, sync, create bool) *Machine {
	m, err := Open(Config{
		Dir: "state", FS: fs, Create: create, Sync: sync, Fatal: disk.NewFatal(), Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	return m
}

// mintAll asks a machine of its own for the key of every keyless claim, since
// the contract does not name the hash.
func mintAll(t *testing.T) map[keyless]string {
	m := openMachine(t, vfs.NewMem(), false, true)
	defer func() { must(t, m.Close()) }()
	minted, seen := map[keyless]string{}, map[string]bool{}
	for _, namespace := range namespaces {
		for _, step := range steps {
			for _, attempt := range attempts {
				results, err := m.Apply(Entry{
					Index: m.Position().Index + 1, Stamp: clock.Of(epoch),
					Batches: [][]api.Op{{api.Release{Namespace: namespace, Step: step, Attempt: attempt}}},
				})
				must(t, err)
				key := results[0][0].Record.Key
				if seen[key] || !strings.HasPrefix(key, api.MintedPrefix) {
					t.Fatalf("minted %q, want a new key with the prefix %s", key, api.MintedPrefix)
				}
				minted[keyless{namespace, step, attempt}], seen[key] = key, true
			}
		}
	}
	return minted
}

func (h *history) apply(t *rapid.T) {
	stamp := drawStamp(t, h.model)
	entry := Entry{Index: h.model.index + 1, Stamp: clock.Of(stamp), Sweep: pick(t, 0, 0, 1, 2, 100)}
	if gap := pick[uint64](t, 0, 0, 2); !h.machine.cfg.Sync { // Raft has entries of its own
		entry.Index += gap
	}
	entry.Version = mostly(t, rules.Version1, rules.Version2)
	h.model.version = max(h.model.version, int(entry.Version))
	if h.model.paused && pick(t, true, false) {
		entry.Version, entry.Resume, h.model.paused = rules.Version2, true, false
	}
	h.model.lateEntry = int(entry.Version) < h.model.version
	h.model.begin(entry.Index, stamp, entry.Sweep)
	var want [][]api.Result
	entry.Batches, want = h.drawBatches(t, drawOp)
	h.noteReached(entry, want)
	t.Logf("apply %d of version %d at %v, sweeping %d, resume %t", entry.Index, entry.Version, stamp.Sub(epoch), entry.Sweep, entry.Resume)
	got, err := h.run(entry)
	must(t, err)
	checkAnswers(t, entry.Batches, got, want)
}

// noteReached counts the answers to an entry, for checkReached.
func (h *history) noteReached(entry Entry, results [][]api.Result) {
	condition := fmt.Sprint("version ", entry.Version)
	if h.model.paused {
		condition = "paused"
	} else if int(entry.Version) < h.model.version {
		condition += fmt.Sprint(" after ", h.model.version)
	}
	for i, ops := range entry.Batches {
		for j, op := range ops {
			answer := kindOf(op) + " " + summary(results[i][j])
			h.reached[answer]++
			h.reached[condition+": "+answer]++
		}
	}
}

func summary(r api.Result) string {
	if r.Err != nil {
		return fmt.Sprint(r.Err.Code, " none")
	}
	return fmt.Sprint(r.Outcome, " ", r.Record.State)
}

func (h *history) read(t *rapid.T) {
	batches, want := h.drawBatches(t, drawLookup)
	got, err := h.machine.Read(batches)
	must(t, err)
	checkAnswers(t, batches, got, want)
}

// drawBatches runs each operation on the model as it is drawn, so that the next
// can use a token that was granted in the same batch.
func (h *history) drawBatches(t *rapid.T, draw func(*rapid.T, *model) api.Op) ([][]api.Op, [][]api.Result) {
	batches := make([][]api.Op, pick(t, 1, 2, 3, 4, 0))
	results := make([][]api.Result, len(batches))
	for i := range batches {
		for range pick(t, 1, 2, 4, 8, 16, 0) {
			op := draw(t, h.model)
			result := h.model.do(op)
			t.Logf("%s %+v: %s", kindOf(op), op, summary(result))
			batches[i], results[i] = append(batches[i], op), append(results[i], result)
		}
	}
	return batches, results
}

func checkAnswers(t *rapid.T, batches [][]api.Op, got, want [][]api.Result) {
	equal(t, "the number of batches", len(got), len(want))
	for i, ops := range batches {
		equal(t, "the number of results", len(got[i]), len(ops))
		for j, op := range ops {
			equal(t, op, got[i][j], want[i][j])
		}
	}
}

// list checks that every page but the last is full, and has a cursor.
func (h *history) list(t *rapid.T) {
	list := drawList(t, h.model)
	for rest := h.model.list(list); ; {
		page, err := h.machine.List(list)
		must(t, err)
		size := min(list.Limit, len(rest))
		equal(t, list, page.Records, rest[:size])
		equal(t, "the page's time", page.Now, h.model.now)
		rest, list.Cursor = rest[size:], page.Next
		equal(t, "whether there is a cursor", page.Next != "", len(rest) > 0)
		if len(rest) == 0 {
			return
		}
	}
}

// applyOld applies an index again, with contents that would show if it ran.
func (h *history) applyOld(t *rapid.T) {
	entry := Entry{
		Index: h.model.index - rapid.Uint64Range(0, h.model.index-1).Draw(t, "indexes back"),
		Stamp: clock.Of(h.model.now.Add(time.Hour)), Sweep: 100,
		Batches: [][]api.Op{{api.Seal{Namespace: namespaces[0], Key: "old", TTL: time.Hour}}},
	}
	results, err := h.machine.Apply(entry)
	must(t, err)
	equal(t, "the results of an old entry", len(results), 0)
}

func (h *history) restart(t *rapid.T) {
	t.Logf("restart")
	must(t, h.machine.Close())
	h.machine = openMachine(t, h.fs, h.sync, false)
}

// pause opens the machine as a restore does. Version 1 has no pause, so that ends too.
func (h *history) pause(t *rapid.T) {
	t.Logf("pause")
	must(t, h.machine.Close())
	cfg := h.machine.cfg
	cfg.Create, cfg.Restored, cfg.Fatal = false, 1, disk.NewFatal()
	var err error
	h.machine, err = Open(cfg)
	must(t, err)
	h.model.restoredAt, h.model.justRestored, h.model.lastToken = h.model.now, true, max(h.model.lastToken, 1)
	h.model.paused, h.model.version, h.everPaused = true, 2, true
}

// crash keeps only what was synced, which leaves the latest entries in the journal.
func (h *history) crash(t *rapid.T) {
	if !h.sync {
		return
	}
	t.Logf("crash")
	h.machine.stopJobs()
	h.fs = h.fs.AfterLoss(sim.Nothing, rand.New(rand.NewPCG(0, 0)))
	must(t, h.machine.Close())
	h.machine = openMachine(t, h.fs, h.sync, false)
}

// rotateLayers starts a new layer, as 32 MiB of records would. After two rotations, every read goes
// to Pebble.
func (h *history) rotateLayers(t *rapid.T) {
	for range pick(t, 1, 2) {
		t.Logf("age")
		must(t, h.machine.change(func() error {
			err := h.machine.write()
			h.machine.buffer.rotateLayers()
			h.machine.publish()
			return err
		}))
	}
}

func (h *history) refilter(t *rapid.T) {
	t.Logf("refilter")
	h.machine.stopJobs() // until the next restart, so that this filter is the one in use
	_, err := h.machine.buildFilter(t.Context(), 0)
	must(t, err)
}

// readLate checks that a lookup under way sees nothing of what happens meanwhile.
func (h *history) readLate(t *rapid.T) {
	batches, want := h.drawBatches(t, drawLookup)
	s, err := h.machine.openReadState()
	must(t, err)
	defer func() { must(t, s.stored.close()) }()
	for range 3 {
		pick(t, h.apply, h.apply, h.rotateLayers, h.refilter)(t)
	}
	got, err := s.lookUp(batches)
	must(t, err)
	checkAnswers(t, batches, got, want)
}

func (h *history) checkpoint(t *rapid.T) {
	t.Logf("checkpoint %d", len(h.saved))
	index, err := h.machine.Checkpoint(checkpointDir(len(h.saved)))
	must(t, err)
	equal(t, "the checkpoint's index", index, h.model.index)
	h.saved, h.savedLogs = append(h.saved, h.model.clone()), append(h.savedLogs, slices.Clone(h.log))
}

func (h *history) restore(t *rapid.T) {
	if len(h.saved) == 0 {
		h.checkpoint(t)
	}
	i := rapid.IntRange(0, len(h.saved)-1).Draw(t, "checkpoint to restore")
	must(t, h.machine.Restore(checkpointDir(i)))
	h.model, h.log = h.saved[i].clone(), slices.Clone(h.savedLogs[i])
}

func checkpointDir(i int) string { return fmt.Sprint("checkpoint-", i) }

// sweepAll outlasts every TTL and sweeps. Only open records may be left.
func (h *history) sweepAll(t *rapid.T) {
	stamp := h.model.now.Add(api.MaxTTL)
	entry := Entry{Index: h.model.index + 1, Stamp: clock.Of(stamp), Sweep: len(h.model.records) + 1}
	h.model.begin(entry.Index, stamp, entry.Sweep)
	_, err := h.run(entry)
	must(t, err)
	h.checkStored(t)

	count := map[space]int{}
	for key := range h.scan(t) {
		count[space(key[0])]++
	}
	equal(t, "the number of records after a full sweep", count[recordSpace], count[openSpace])
	equal(t, "the next expiry after a full sweep", h.machine.Position().NextExpiry, clock.Never)
}

// checkStored checks that Pebble holds the model's records, exactly the index
// entries that they call for, and nothing else.
func (h *history) checkStored(t *rapid.T) {
	at := h.machine.Position()
	equal(t, "the index", at.Index, h.model.index)
	equal(t, "the clock", at.Clock, clock.Of(h.model.now))
	equal(t, "the version", int(at.Version), h.model.version)
	equal(t, "whether it is paused", at.Paused, h.model.paused)

	want := map[string]string{string(metaSpace): ""}
	for _, r := range h.model.stored() {
		encoded := r.Namespace + "\x00" + r.Key
		want[string(recordSpace)+encoded] = ""
		if r.Step != "" && h.model.lastGrant[name{r.Namespace, r.Step}] == r.Key {
			want[string(stepSpace)+r.Namespace+"\x00"+r.Step] = r.Key
		}
		if r.open() {
			want[string(openSpace)+encoded] = ""
			continue
		}
		if r.original() != "" && h.machine.buffer.counted {
			request := sha256.Sum256([]byte(r.Fingerprint))
			want[fmt.Sprintf("q%s\x00%s\x00%x%s", r.Namespace, r.original(), request[:8], r.Key)] = ""
		}
		expiry := clock.Of(r.ExpiresAt)
		want[string(appendExpiryPrefix(nil, expiry))+encoded] = ""
		if at.NextExpiry > expiry {
			t.Fatalf("the next expiry is %d, but %s expires at %d", at.NextExpiry, r.Key, expiry)
		}
	}
	equal(t, "the keys in Pebble", h.scan(t), want)
	h.checkTotals(t)
}

// scan returns every key in Pebble but the links, with its value if it is in an index.
func (h *history) scan(t *rapid.T) map[string]string {
	must(t, h.machine.flushBuffer())
	_, err := lastLink(h.machine.db.DB)
	must(t, err)
	iter, err := h.machine.db.NewIter(nil)
	must(t, err)
	stored := map[string]string{}
	for iter.First(); iter.Valid(); iter.Next() {
		key, value := string(iter.Key()), string(iter.Value())
		if space(key[0]) == linkSpace || h.model.version > 1 && strings.ContainsAny(key[:1], "npuvw") { // checkTotals audits those.
			continue
		}
		if h.model.version == 1 {
			checkVersion1(t, space(key[0]), iter.Value())
		}
		if in := space(key[0]); in == metaSpace || in == recordSpace || in == expirySpace {
			value = ""
		}
		stored[key] = value
	}
	must(t, iter.Close())
	return stored
}

// checkVersion1 fails if a value has a field that a later version added. A replica of the
// release that has only version 1 would not store it, and so would have another hash.
func checkVersion1(t *rapid.T, in space, value []byte) {
	last, encoded := map[space]protowire.Number{recordSpace: 14, metaSpace: 5}[in]
	for encoded && len(value) > 0 {
		field, _, size := protowire.ConsumeField(value)
		if size < 0 || field > last {
			t.Fatalf("a value in the space %q has the field %d, and version 1 has only %d", in, field, last)
		}
		value = value[size:]
	}
}

func equal[T any](t rapid.TB, what any, got, want T) {
	t.Helper()
	if reflect.DeepEqual(got, want) { // far quicker than a diff
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%+v (-model +machine):\n%s", what, diff)
	}
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
