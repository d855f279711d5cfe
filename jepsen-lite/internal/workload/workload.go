// Package workload simulates the store's callers. They use every linearizable operation on
// contended keys and steps, through the product's Go client. They are slow, die, repeat themselves
// and use stale tokens. But they never run an effect without a grant, so a duplicate in the ledger
// of effects is the store's fault.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/jepsen-lite/internal/cluster"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// A roaming client knows every node, as a real user's does. Each node also has two pinned clients,
// which know no other node and so keep calling it while it is cut off. One of the two only reads,
// because the other spends most of that time waiting for a write.
const (
	roamingClients = 2
	roamingWorkers = 12 // for each client, in each team
	pinnedWorkers  = 2
	pinnedReaders  = 2

	callTimeout = 3 * time.Second
	readTimeout = 300 * time.Millisecond
	longestRest = 6 * time.Millisecond // between a worker's tasks
)

// Workload is the running clients and their workers.
type Workload struct {
	recorder *recorder
	clients  []history.Client
	stores   []*api.Store // by client
	cluster  *cluster.Cluster
	ledger   ledger
	spare    *worker // for WriteOnce

	unrecorded       *api.Store // for the auditor and the operator
	followed, events []history.Event

	stop    context.CancelFunc
	working sync.WaitGroup
}

// Start connects the clients and starts their workers. Recorded moments count from began.
func Start(c *cluster.Cluster, setup history.Setup, began time.Time) (*Workload, error) {
	w := &Workload{
		recorder: &recorder{began: began, transport: remote.NewTransport(c.Dial)},
		cluster:  c,
		ledger:   ledger{keys: map[history.Name]*account{}},
	}
	var ctx context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	teams := make([]*groups, setup.Teams)
	for i := range teams {
		teams[i] = newGroups(i, setup.Simulated)
	}
	workers := 0
	var failure error
	addClient := func(node string, addrs []string, timeout time.Duration, count int, task func(*worker)) {
		id := len(w.clients)
		store, err := client.Dial(addrs, client.Options{Timeout: timeout, Transport: clientTransport{w.recorder, id, node == ""}})
		if err != nil {
			failure = err
			return
		}
		w.clients, w.stores = append(w.clients, history.Client{Node: node}), append(w.stores, store)
		for range count {
			workers++
			worker := &worker{
				Workload: w, ctx: ctx, name: fmt.Sprint("w", workers), client: id, store: store, groups: teams[workers%len(teams)],
				Rand: rand.New(rand.NewPCG(setup.Seed, uint64(workers))),
			}
			w.working.Go(func() { worker.work(task) })
		}
	}

	var addrs []string
	for _, n := range c.Nodes {
		addrs = append(addrs, n.Address)
	}
	for i := range roamingClients {
		addClient("", slices.Concat(addrs[i:], addrs[:i]), callTimeout, roamingWorkers*len(teams), (*worker).anyTask)
	}
	for _, n := range c.Nodes {
		addClient(n.Name, []string{n.Address}, callTimeout, pinnedWorkers, (*worker).anyTask)
		addClient(n.Name, []string{n.Address}, readTimeout, pinnedReaders, (*worker).read)
	}
	unrecorded, err := client.Dial(addrs, client.Options{Timeout: callTimeout, Transport: w.recorder.transport})
	if err == nil {
		w.unrecorded, w.stores = unrecorded, append(w.stores, unrecorded)
		w.working.Go(func() { w.follow(ctx) })
		w.working.Go(func() { w.operate(ctx, len(teams)) })
	}
	if failure = cmp.Or(failure, err); failure != nil {
		w.Close(new(history.History))
		return nil, failure
	}
	w.spare = &worker{Workload: w, name: "w0", store: w.stores[0], groups: teams[0], Rand: rand.New(rand.NewPCG(setup.Seed, 0))}
	return w, nil
}

// LoseReplies starts dropping some of the replies to every client, and delaying some requests.
func (w *Workload) LoseReplies() (undo func()) {
	w.recorder.lossy.Store(true)
	return func() { w.recorder.lossy.Store(false) }
}

// WriteOnce writes a new key, even while the cluster is idle. Calls must not overlap.
func (w *Workload) WriteOnce(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	w.spare.ctx = ctx
	w.spare.markOwnKey()
}

// Writes returns how many writes have been acknowledged to the clients that know
// every node, and when the latest of them was sent.
func (w *Workload) Writes() (count int, latest history.Moment) {
	w.recorder.mu.Lock()
	defer w.recorder.mu.Unlock()
	return w.recorder.writes, w.recorder.latest
}

// Stop stops the workers and waits for them.
func (w *Workload) Stop() {
	w.stop()
	w.working.Wait()
}

// ReadBack looks up every key that has appeared in an answer, and then reads the events. It retries
// failures until ctx ends.
func (w *Workload) ReadBack(ctx context.Context) {
	defer w.readEvents(ctx)
	const batch = 100 // This is well under the limit, because some results are large.
	var lookups []api.Op
	seen := map[history.Name]bool{}
	w.recorder.mu.Lock()
	for _, send := range w.recorder.sends {
		if a := send.Answer; a != nil && a.Record.Key != "" && !seen[a.Record.Name()] {
			seen[a.Record.Name()] = true
			lookups = append(lookups, api.Lookup{Namespace: a.Record.Namespace, Key: a.Record.Key})
		}
	}
	w.recorder.mu.Unlock()

	for len(lookups) > 0 && ctx.Err() == nil {
		ops := lookups[:min(batch, len(lookups))]
		results, err := w.stores[0].Batch(ctx, ops...)
		if err != nil {
			continue
		}
		lookups = lookups[len(ops):]
		for i, result := range results {
			if result.Err != nil { // The answer did not fit in the batch's reply.
				lookups = append(lookups, ops[i])
			}
		}
	}
}

// Close closes the clients, and adds what was recorded to h.
func (w *Workload) Close(h *history.History) {
	w.Stop()
	var closing sync.WaitGroup
	for _, store := range w.stores {
		closing.Go(func() { _ = store.Close() }) // Close cannot fail, but it waits for pending withdrawals.
	}
	closing.Wait()
	w.recorder.late.Wait()
	w.recorder.transport.CloseIdleConnections()
	h.Clients, h.Calls, h.Sends = w.clients, w.recorder.calls, w.recorder.sends
	h.Followed, h.Events = w.followed, w.events
	for _, effect := range w.ledger.effects {
		h.Effects = append(h.Effects, *effect)
	}
}
