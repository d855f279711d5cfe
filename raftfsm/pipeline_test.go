package raftfsm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/sim"
)

// delay makes the round trip between any two of the nodes longer by d.
func (c cluster) delay(d time.Duration) {
	var links []sim.Link
	for _, from := range c {
		for _, to := range c.without(from) {
			links = append(links, sim.Link{From: from.computer.Name, To: to.computer.Name})
		}
	}
	c[0].lab.network.Harm(sim.Harm{Links: links, Delay: d / 2})
}

// medianWrite starts writes at random moments that are gap apart on average.
func medianWrite(t *testing.T, store *api.Store, gap time.Duration) time.Duration {
	took, random := make([]time.Duration, 200), rand.New(rand.NewPCG(1, 1))
	var writing sync.WaitGroup
	for i := range took {
		<-time.After(time.Duration(random.ExpFloat64() * float64(gap)))
		writing.Go(func() {
			began := time.Now()
			if _, err := store.Mark(t.Context(), api.Mark{Key: fmt.Sprint(began, i)}); err != nil {
				t.Error(err)
			}
			took[i] = time.Since(began)
		})
	}
	writing.Wait()
	slices.Sort(took)
	return took[len(took)/2]
}

func TestOverASlowLinkAWriteDoesNotWaitForEarlierOnes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.delay(20 * time.Millisecond)
		urls := c.serve(nil)
		for i, n := range c {
			store := c.dial(urls[i])
			lone, busy := medianWrite(t, store, 200*time.Millisecond), medianWrite(t, store, 5*time.Millisecond)
			if t.Logf("at the %s: %s alone, %s among others", n.status().Role, lone, busy); busy > lone*6/5 {
				t.Error("that is over a fifth more")
			}
		}
	})
}

// In Raft's own pipeline the follower would get 16 entries about every 75 ms.
func TestAFollowerThatWasHeldUpCatchesUpAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, pebbleLog)
		leader, follower := c.leader(), c.follower()
		resume := follower.stallLog()
		leader.markEach("k", 400, api.Claimed)
		resume()
		began := time.Now()
		c.wantSameState()
		if took := time.Since(began); took > 500*time.Millisecond {
			t.Errorf("it took %s", took)
		}
	})
}

func TestOverASlowLinkALoneLookupTakesOneRoundTrip(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t)
		c.delay(20 * time.Millisecond)
		leader := c.leader()
		for i := range 100 {
			began := time.Now()
			leader.do(api.Lookup{Key: "k"}, api.OK)
			if took := time.Since(began); i > 1 && took > 25*time.Millisecond { // The first may have to connect.
				t.Errorf("lookup %d took %s", i, took)
			}
		}
	})
}
