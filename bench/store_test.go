package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testkit"
)

const (
	resultBytes = 256
	lookupKeys  = 50_000
)

// BenchmarkEmbedded measures the store in this process.
func BenchmarkEmbedded(b *testing.B) {
	measure(b, func(b *testing.B) *api.Store {
		store, err := engine.Open(b.TempDir(), engine.Options{})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = store.Close() })
		return store
	})
}

// BenchmarkCluster measures three processes, through the Go client.
func BenchmarkCluster(b *testing.B) {
	onceward, err := testkit.Build(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	measure(b, func(b *testing.B) *api.Store {
		return testkit.Dial(b, api.DefaultTimeout, testkit.StartCluster(b, onceward).Addrs...)
	})
}

// measure runs each workload on a new store. Every answer is checked.
func measure(b *testing.B, open func(*testing.B) *api.Store) {
	for _, callers := range []int{1, 256} {
		b.Run(fmt.Sprintf("cycle/callers=%d", callers), func(b *testing.B) {
			store := open(b)
			closedLoop(b, callers, "cycles/s", func(n uint64) error { return cycle(store, n) })
		})
		b.Run(fmt.Sprintf("lookup/callers=%d", callers), func(b *testing.B) {
			store := open(b)
			drive(b, 256, lookupKeys, func(n uint64) error { return cycle(store, n) })
			closedLoop(b, callers, "lookups/s", func(uint64) error { return lookup(store, rand.Uint64N(lookupKeys)) })
		})
	}
}

// record returns the n-th key, 36 random bytes as a UUID is, and its result,
// which does not compress.
func record(n uint64) (key string, result []byte) {
	random := rand.NewPCG(n, n)
	data := make([]byte, 0, 24+resultBytes)
	for len(data) < cap(data) {
		data = binary.LittleEndian.AppendUint64(data, random.Uint64())
	}
	return hex.EncodeToString(data[:18]), data[24:]
}

// cycle claims a fresh key and commits a result.
func cycle(store *api.Store, n uint64) error {
	key, result := record(n)
	claim, err := store.Claim(context.Background(), api.Claim{Key: key})
	if err != nil || claim.Outcome != api.Claimed {
		return fmt.Errorf("claim: outcome %q, error %w", claim.Outcome, err)
	}
	commit, err := store.Commit(context.Background(), api.Commit{Key: key, Token: claim.Record.Token, Result: result})
	if err != nil || commit.Outcome != api.OK {
		return fmt.Errorf("commit: outcome %q, error %w", commit.Outcome, err)
	}
	return nil
}

func lookup(store *api.Store, n uint64) error {
	key, result := record(n)
	answer, err := store.Lookup(context.Background(), api.Lookup{Key: key})
	if err != nil || !bytes.Equal(answer.Record.Result, result) {
		return fmt.Errorf("lookup: state %q, error %w", answer.Record.State, err)
	}
	return nil
}

// closedLoop reports the rate and latency of b.N calls of work.
func closedLoop(b *testing.B, callers int, unit string, work func(n uint64) error) {
	latencies := make([]time.Duration, b.N)
	b.ResetTimer()
	drive(b, callers, uint64(b.N), func(n uint64) error {
		began := time.Now()
		err := work(n)
		latencies[n] = time.Since(began)
		return err
	})
	b.StopTimer()
	slices.Sort(latencies)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), unit)
	b.ReportMetric(latencies[b.N/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(latencies[b.N*99/100].Seconds()*1000, "p99-ms")
}

// drive shares the numbers below total among callers.
func drive(b *testing.B, callers int, total uint64, work func(n uint64) error) {
	var next atomic.Uint64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for n := next.Add(1) - 1; n < total; n = next.Add(1) - 1 {
				if err := work(n); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	if b.Failed() {
		b.FailNow()
	}
}
