package raftfsm

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// racers claim the same keys from every cluster that there is, and commit what they are granted.
type racers struct {
	t        *testing.T
	clusters atomic.Pointer[[]cluster]
	next     atomic.Int64

	mu        sync.Mutex
	granted   map[api.Claim]int // by which cluster
	committed []api.Claim
	counts    map[string]int // of grants, by namespace and cluster
}

func (r *racers) run(ctx context.Context, id int) {
	for turn := id; ctx.Err() == nil; turn++ {
		n := r.next.Add(1)
		if turn%2 == 0 { // A retry of an old key is what a stale copy would grant.
			n = int64(turn) * 7919 % n
		}
		for _, namespace := range []string{"moving", "staying"} {
			for i, c := range *r.clusters.Load() {
				if node := c[turn%len(c)].running.Load(); node != nil {
					r.claim(ctx, node.store, i, api.Claim{Namespace: namespace, Key: fmt.Sprint(n)})
				}
			}
		}
		time.Sleep(20 * time.Millisecond) // of the fake clock, which a refusal alone may not move
	}
}

func (r *racers) claim(ctx context.Context, store *api.Store, cluster int, claim api.Claim) {
	answer, _ := store.Claim(ctx, claim)
	if answer.Outcome != api.Claimed {
		return
	}
	done, _ := store.Commit(ctx, api.Commit{Namespace: claim.Namespace, Key: claim.Key, Token: answer.Record.Token, Result: []byte(claim.Key)})
	r.mu.Lock()
	defer r.mu.Unlock()
	if first, twice := r.granted[claim]; twice {
		r.t.Errorf("cluster %d granted %+v, as cluster %d had", cluster, claim, first)
	}
	r.granted[claim] = cluster
	r.counts[fmt.Sprint(claim.Namespace, " in ", cluster)]++
	if done.Outcome == api.OK && claim.Namespace == "moving" {
		r.committed = append(r.committed, claim)
	}
}

func (r *racers) count(what string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[what]
}

func (r *racers) awaitMore(what string) {
	r.t.Helper()
	enough := r.count(what) + 30
	testkit.Eventually(r.t, "more keys are granted of "+what, func() bool { return r.count(what) >= enough })
}

func TestClaimsThatRaceAMoveAreGrantedInOneCluster(t *testing.T) {
	simulate(t, func(t *testing.T) {
		old := startCluster(t)
		r := &racers{t: t, granted: map[api.Claim]int{}, counts: map[string]int{}}
		r.clusters.Store(&[]cluster{old})
		ctx, cancel := context.WithCancel(t.Context())
		var racing sync.WaitGroup
		stop := func() { cancel(); racing.Wait() }
		defer stop()
		for id := range 8 {
			racing.Go(func() { r.run(ctx, id) })
		}
		step := func(c cluster, m api.Move) (api.Moved, error) {
			m.Namespace = "moving"
			return c.follower().admin().Move(t.Context(), m)
		}
		// Each step that succeeds is followed by the loss of the leader that took it.
		failOver := func(c cluster, m api.Move) api.Moved {
			t.Helper()
			moved, err := step(c, m)
			must(t, err)
			leader := c.leader()
			if leader.hasRealFiles() {
				leader.stop()
			} else {
				leader.crash()
			}
			c.leader()
			leader.start()
			return moved
		}
		copyTo := func(data []byte) (cluster, string) {
			c := old[0].lab.newCluster(realFiles)
			_, err := engine.RestoreWith(t.Context(), c[0].dir, bytes.NewReader(data), engine.RestoreOptions{Namespaces: []string{"moving"}})
			must(t, err)
			c.start()
			r.clusters.Store(new(append(*r.clusters.Load(), c)))
			return c, failOver(c, api.Move{Action: api.MoveTicket}).Ticket
		}

		slow := old[0].do(api.Claim{Namespace: "moving", Key: "slow", Lease: time.Hour}, api.Claimed).Record.Token
		r.awaitMore("moving in 0")
		failOver(old, api.Move{Action: api.MoveClose})
		early, ticket := copyTo(old.follower().backup())
		old[0].do(api.Commit{Namespace: "moving", Key: "slow", Token: slow, Result: []byte("slow")}, api.OK)
		_, err := step(old, api.Move{Action: api.MoveHandOver, Ticket: ticket})
		wantError(t, err, "changed since the backup")
		must(t, early[0].admin().Resume(t.Context()))

		r.awaitMore("staying in 0")
		next, ticket := copyTo(old.follower().backup())
		receipt := failOver(old, api.Move{Action: api.MoveHandOver, Ticket: ticket}).Receipt
		_, err = step(early, api.Move{Action: api.MoveOpen, Receipt: receipt})
		wantError(t, err, "opens only with the receipt")
		failOver(next, api.Move{Action: api.MoveOpen, Receipt: receipt})
		r.awaitMore("moving in 2")
		r.awaitMore("staying in 0")
		stop()

		if len(r.counts) != 3 {
			t.Errorf("the grants were %v", r.counts)
		}
		for _, claim := range append(r.committed, api.Claim{Namespace: "moving", Key: "slow"}) {
			if got := next[0].do(claim, api.Replay).Record.Result; string(got) != claim.Key {
				t.Errorf("%s is replayed as %q", claim.Key, got)
			}
		}
		if data := next.follower().backup(); strings.Contains(string(data), "staying") {
			t.Error("the new cluster has something of the other namespace")
		}
		old.wantSameState()
		next.wantSameState()
	})
}
