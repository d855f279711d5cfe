package nemesis

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/remote"
)

// The faults in this file are loads that keep within the documented limits. They use a namespace of
// their own, and are left out of the history. None may cause an election, or hold up the workload.
const (
	loadNamespace = "load"
	largeResult   = 512 << 10
	waitsPerNode  = 450 // just under half of the files that a node may open; see faulthook.OpenFiles
	expiringKeys  = 12_000
	largeWriters  = 256

	// The workload must get through writesInAFault within this time, beside any of the loads.
	loadedProgressLimit = 5 * time.Second
	// A mass expiry must leave the workload at least one part in this many of its rate.
	expirySlowdown = 5
)

// underLoad runs do with a client of each node, and then checks that the leader has kept its term.
func (in *injection) underLoad(do func(stores []*api.Store)) {
	transport := remote.NewTransport(in.Cluster.Dial)
	defer transport.CloseIdleConnections()
	var stores []*api.Store
	for _, n := range in.nodes {
		store, err := client.Dial([]string{n.Address}, client.Options{Transport: transport, Timeout: progressLimit})
		if err != nil {
			panic(err) // The observer has dialled the same address.
		}
		defer store.Close()
		stores = append(stores, store)
	}
	before := in.Observer.LatestTerm()
	do(stores)
	if after := in.Observer.LatestTerm(); after > before {
		in.complain("the term went from %d to %d", before, after)
	}
}

// wakeWaiters has many lookups wait on every node for one key, and commits a large result to it.
func (in *injection) wakeWaiters(stores []*api.Store) {
	key, result := fmt.Sprint("awaited-", in.plan.seed), bytes.Repeat([]byte{'r'}, largeResult)
	grant, err := stores[leader].Claim(in.ctx, api.Claim{Namespace: loadNamespace, Key: key, Lease: time.Minute, TTL: time.Minute})
	in.begin("%d on each node", waitsPerNode)
	if err != nil {
		in.complain("the claim failed: %v", err)
		return
	}
	// The replies are measured and not decoded. Decoding would starve the relays in this process.
	transport := remote.NewTransport(in.Cluster.Dial)
	defer transport.CloseIdleConnections()
	lookup := fmt.Sprintf(`{"namespace":%q,"key":%q,"wait":%q}`, loadNamespace, key, progressLimit)
	var waiting sync.WaitGroup
	var served atomic.Int64
	for i := range waitsPerNode * len(stores) {
		waiting.Go(func() {
			if status, size, _ := in.lookUp(transport, in.nodes[i%len(stores)], lookup); status == http.StatusOK && size > largeResult {
				served.Add(1)
			}
		})
	}
	backoff.Sleep(in.ctx, in.plan.lasts)
	_, err = stores[leader].Commit(in.ctx, api.Commit{Namespace: loadNamespace, Key: key, Token: grant.Record.Token, Result: result})
	in.wantWritesSoon()
	waiting.Wait()
	if missing := waitsPerNode*len(stores) - int(served.Load()); missing > 0 {
		in.complain("%d of the lookups did not get the result (the commit's error: %v)", missing, err)
	}
}

// writeLarge keeps many large writes queued on every node. They may be refused.
func (in *injection) writeLarge(stores []*api.Store) {
	ctx, stop := context.WithCancel(in.ctx)
	result := bytes.Repeat([]byte{'r'}, largeResult)
	var writing sync.WaitGroup
	var written atomic.Bool
	for writer := range largeWriters {
		writing.Go(func() {
			for n := 0; backoff.Sleep(ctx, time.Millisecond); n++ {
				key := fmt.Sprint("large-", in.plan.seed, "-", writer, "-", n)
				mark := api.Mark{Namespace: loadNamespace, Key: key, Result: result, TTL: time.Millisecond}
				if _, err := stores[writer%len(stores)].Mark(ctx, mark); err == nil {
					written.Store(true)
				}
			}
		})
	}
	in.begin("%d writers of %d KiB", largeWriters, largeResult>>10)
	backoff.Sleep(in.ctx, shortest) // Let the queues fill.
	in.wantWritesSoon()
	if !in.await(in.ctx, loadedProgressLimit, written.Load) {
		in.complain("no large write succeeded")
	}
	stop()
	writing.Wait()
}

// expireMany writes keys that all expire at one moment. The workload must keep most of its rate
// while they are swept, and the sweep must come to an end.
func (in *injection) expireMany(stores []*api.Store) {
	const window, lead, sweepDelay = time.Second, 3 * time.Second, time.Second
	due, written := time.Now().Add(lead), 0
	for written < expiringKeys && time.Until(due) > window && in.ctx.Err() == nil {
		marks := make([]api.Op, api.MaxBatchOps)
		for i := range marks {
			marks[i] = api.Mark{Namespace: loadNamespace, Key: fmt.Sprintf("%x", in.Uint64()), TTL: time.Until(due)}
		}
		if _, err := stores[leader].Batch(in.ctx, marks...); err == nil {
			written += len(marks)
		} else {
			backoff.Sleep(in.ctx, window/10) // Another fault may be in the way.
		}
	}
	writesIn := func(d time.Duration) int {
		before, _ := in.Callers.Writes()
		backoff.Sleep(in.ctx, d)
		after, _ := in.Callers.Writes()
		return after - before
	}
	backoff.Sleep(in.ctx, time.Until(due)-window)
	before := writesIn(window)
	in.begin("%d keys", written)
	if written == 0 {
		in.complain("no key could be written")
	}
	backoff.Sleep(in.ctx, sweepDelay)
	if during := writesIn(window); during*expirySlowdown < before {
		in.complain("the workload went from %d writes a second to %d", before, during)
	}
	swept := func() bool {
		leader, status := in.Observer.Leader()
		return leader != nil && (status.OldestExpired.IsZero() || status.OldestExpired.After(due.Add(window)))
	}
	if in.fault.Alone && !in.await(in.ctx, recoveryLimit, swept) {
		in.complain("the keys were not swept within %s", recoveryLimit)
	}
}

func (in *injection) wantWritesSoon() {
	before, _ := in.Callers.Writes()
	if !in.awaitWrites(in.ctx, loadedProgressLimit, before+writesInAFault) {
		in.complain("the workload did not get %d writes through in %s", writesInAFault, loadedProgressLimit)
	}
}
