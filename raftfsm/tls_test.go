package raftfsm

import (
	"crypto/tls"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/internal/testing/testkit"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

func issue(t *testing.T, dir, name string) func() *tls.Config {
	t.Helper()
	files, err := certs.Issue(dir, certs.Node{Name: name})
	must(t, err)
	source, err := certs.Load(files[0], nil)
	must(t, err)
	return source.Config
}

func TestOnlyANodeWithTheCAsCertificateForItsNameIsAPeer(t *testing.T) {
	simulate(t, func(t *testing.T) {
		ca, otherCA := t.TempDir(), t.TempDir()
		c := startCluster(t, func(o *Options) { o.TLS = issue(t, ca, o.Name) })
		c.follower().do(api.Mark{Key: "k"}, api.Claimed)

		foreign := issue(t, otherCA, "n1")()
		foreign.RootCAs = c[0].opts.TLS().RootCAs
		for want, config := range map[string]func() *tls.Config{
			"":                                issue(t, ca, "n1"),
			"only one of the two has TLS":     nil,
			"unknown authority":               issue(t, otherCA, "n1"),
			"refuses this node's certificate": func() *tls.Config { return foreign },
			"it refuses this node":            func() *tls.Config { return &tls.Config{RootCAs: foreign.RootCAs} },
			"certificate is not for its name": issue(t, ca, "n5"),
		} {
			if _, err := c[1].dialAs(config, c[0].running.Load().members.Hello(), peer.Stream_FORWARD); want == "" {
				must(t, err)
			} else {
				wantError(t, err, want)
			}
		}
		_, err := c[0].running.Load().network.IdentifyAt(t.Context(), "n3", c[1].address())
		wantError(t, err, "not n3")
	})
}

// This cluster has nothing simulated: it runs on real ports, files and clocks.
func TestARealClusterWithTLSOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	ca, addresses := t.TempDir(), testkit.Addresses(t, 3)
	peers := map[string]string{"n1": addresses[0], "n2": addresses[1], "n3": addresses[2]}
	stores := map[string]*api.Store{}
	for name, logStore := range map[string]LogStore{"n1": Bolt, "n2": Pebble, "n3": Bolt} {
		store, err := Open(t.TempDir(), Options{Name: name, Peers: peers, TLS: issue(t, ca, name), LogStore: logStore, Timeout: testkit.Timeout})
		must(t, err)
		defer store.Close()
		stores[name] = store
	}
	wantMark := func(store *api.Store, want api.Outcome) {
		t.Helper()
		if answer, err := store.Mark(t.Context(), api.Mark{Key: "k"}); answer.Outcome != want {
			t.Fatalf("got %q, %v; want %s", answer.Outcome, err, want)
		}
	}
	wantMark(stores["n1"], api.Claimed)
	testkit.Eventually(t, "the leader has closed", func() bool {
		for name, store := range stores {
			if status, _ := store.Admin().Status(t.Context()); status.Role == api.RoleLeader {
				must(t, store.Close())
				delete(stores, name)
				return true
			}
		}
		return false
	})
	for _, store := range stores {
		wantMark(store, api.Replay)
	}
}

func TestOpenRefusesAPeerPortThatIsNotGuarded(t *testing.T) {
	ca := t.TempDir()
	for want, opts := range map[string]Options{
		"is beyond loopback and has no TLS": {Listen: ":0"},
		"for the name n1":                   {TLS: issue(t, ca, "n2")},
		"there is no CA":                    {TLS: func() *tls.Config { return &tls.Config{Certificates: issue(t, ca, "n1")().Certificates} }},
	} {
		opts.Name, opts.Peers = "n1", map[string]string{"n1": testkit.Addresses(t, 1)[0]}
		_, err := Open(t.TempDir(), opts)
		wantError(t, err, want)
	}
}
