package raftfsm

import (
	"crypto/tls"
	"errors"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/sim"
)

func TestAClusterWorksWithTLSAtARoundTripOfHalfItsElectionTimeout(t *testing.T) {
	for _, electionTimeout := range []time.Duration{DefaultElectionTimeout, 4 * time.Second} {
		t.Run(electionTimeout.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T) { workAtADistance(t, electionTimeout) })
		})
	}
}

func workAtADistance(t *testing.T, electionTimeout time.Duration) {
	authority := sim.NewAuthority()
	configure := func(o *Options) {
		config := authority.Issue(o.Name)
		o.TLS, o.ElectionTimeout, o.Timeout = func() *tls.Config { return config }, electionTimeout, 0
		defaults := *o
		must(t, defaults.complete())
		o.Timeout = defaults.Timeout
	}
	l := newLab(t)
	l.network.Harm(sim.Harm{Links: []sim.Link{{}}, Delay: electionTimeout / 4})
	await := func(what string, try func() error) {
		t.Helper()
		began := time.Now()
		for err := try(); err != nil; err = try() {
			if time.Since(began) > 100*electionTimeout { // split votes are common at this distance
				t.Fatalf("still waiting until %s: %v", what, err)
			}
			time.Sleep(electionTimeout / 4)
		}
	}
	c := l.newCluster(configure)
	for _, n := range c {
		n.start()
	}
	for _, n := range c {
		await("the cluster forms", func() error { return n.admin().Ready(t.Context()) })
	}

	leader := c.leader()
	term := leader.status().Term
	for _, n := range c {
		n.markEach(n.opts.Name, 3, api.Claimed)
		n.markEach(n.opts.Name, 3, api.Replay)
	}
	n4 := l.newNode("n4", Options{}, configure)
	n4.list(c)
	n4.start()
	await("n4 is added", func() error { return cluster{leader}.add(n4) })
	await("n4 votes and keeps up", func() error {
		if problem := leader.status().Problem; problem != "" {
			return errors.New(problem)
		}
		return nil
	})
	removed := c.without(leader)[0]
	_, err := leader.admin().RemoveMember(t.Context(), removed.opts.Name)
	must(t, err)
	if now := leader.status().Term; now != term {
		t.Errorf("the term went from %d to %d, with no fault", term, now)
	}

	leader.dropPackets()
	await("the leader is replaced", func() error { return n4.doRelayed(api.Mark{Key: "k"}) })
}
