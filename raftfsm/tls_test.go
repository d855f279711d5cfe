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
