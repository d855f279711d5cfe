package load_test

import (
	"bytes"
	"compress/flate"
	"regexp"
	"testing"

	"github.com/onceward/onceward/bench/internal/load"
)

func TestKeysAreDistinctUUIDs(t *testing.T) {
	uuid := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	seen := map[string]bool{}
	for _, keys := range []load.Keys{load.NewKeys(), load.NewKeys()} {
		for n := range uint64(5000) {
			key := keys.Key(n)
			if !uuid.MatchString(key) || seen[key] || key != keys.Key(n) {
				t.Fatalf("key %d is %q; seen before: %t", n, key, seen[key])
			}
			seen[key] = true
		}
	}
}

func TestResultsDoNotCompress(t *testing.T) {
	const count = 100
	keys, packed := load.NewKeys(), new(bytes.Buffer)
	w, _ := flate.NewWriter(packed, flate.BestCompression)
	for n := range uint64(count) {
		_, _ = w.Write(keys.Result(n))
	}
	if err := w.Close(); err != nil || packed.Len() < count*load.ResultBytes {
		t.Errorf("%d results packed into %d bytes, with error %v", count, packed.Len(), err)
	}
}

func TestIsResult(t *testing.T) {
	keys := load.NewKeys()
	result := keys.Result(7)
	if !keys.IsResult(7, result) || keys.IsResult(8, result) || keys.IsResult(7, result[:load.ResultBytes-1]) {
		t.Error("it takes another result, or not its own")
	}
	if allocs := testing.AllocsPerRun(10, func() { keys.IsResult(7, result) }); allocs != 0 {
		t.Errorf("it makes %g allocations", allocs)
	}
	if result[load.ResultBytes-1]++; keys.IsResult(7, result) {
		t.Error("it overlooks the last byte")
	}
}
