package state

import (
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
)

func TestNamesWithOneHashKeepTheirOwnValues(t *testing.T) {
	steps := &newLayer(new(layer)).steps
	a, b := rules.Name{Key: "a"}, rules.Name{Key: "b"}
	steps.put(a, 1, new("of a"))
	for _, list := range steps.latest {
		steps.latest[hashOf(b)] = list
	}
	equal(t, "what b superseded", steps.put(b, 2, new("of b")), 0)
	steps.latest[hashOf(a)] = steps.latest[hashOf(b)]
	equal(t, "a", *steps.get(a, 2), "of a")
	equal(t, "b before it was put", steps.get(b, 1), nil)
	equal(t, "what a superseded", steps.put(a, 3, new("later")), 1)
}

func TestALayerCountsAllOfAnEntryThatOneResultKeeps(t *testing.T) {
	m := machineWithoutJobs(t)
	ops := []api.Op{
		api.Mark{Namespace: "n", Key: "k", Attempt: "a", TTL: time.Hour, Result: []byte("r")},
		api.Commit{Namespace: "n", Key: "stale", Token: 1, Result: make([]byte, 100_000)},
	}
	entry, err := DecodeEntry(1, Entry{Stamp: 1, Batches: [][]api.Op{ops}}.Encode(), rules.Latest)
	must(t, err)
	_, err = m.Apply(entry)
	must(t, err)
	if got := m.buffer.active.bytes; got < 100_000 {
		t.Errorf("it counts %d bytes", got)
	}
}
