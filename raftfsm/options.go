package raftfsm

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/internal/base/address"
	"github.com/onceward/onceward/internal/base/loopback"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/raftfsm/internal/members"
	"github.com/onceward/onceward/raftfsm/internal/peer"
	"github.com/onceward/onceward/raftfsm/internal/transport"
)

// Defaults for [Options].
const (
	DefaultElectionTimeout = 400 * time.Millisecond
	DefaultSnapshotBytes   = 64 << 20
)

const (
	minElectionTimeout = 50 * time.Millisecond
	maxElectionTimeout = transport.Timeout // no RPC may take longer, and Close may wait out a few
)

// LogStore names the database that keeps the entries of a node's Raft log. Both kinds sync every
// entry. The term and the vote are always kept in Bolt.
type LogStore string

// The log stores.
const (
	Bolt   LogStore = "bolt"   // raft-boltdb: two syncs for each append
	Pebble LogStore = "pebble" // a second Pebble database: one sync
)

func (s LogStore) known() bool { return s == Bolt || s == Pebble }

// Options describes a node. Name and Peers are required.
type Options struct {
	// Name is this node's name in Peers: up to 63 letters, digits and ".-_".
	Name string

	// Peers has the host:port of every member's peer port, by name, including this node's. There
	// may be at most 9. The nodes that bootstrap a cluster must all list the same names.
	//
	// After that the cluster knows its members, so a node finds one that was added or moved even if
	// it is not listed here. But Peers must always name a majority of the members, or the node does
	// not start. The addresses may change between runs.
	Peers map[string]string

	// NoBootstrap keeps an empty node from bootstrapping a cluster. It still joins one, and a restored
	// node still bootstraps. Set it on every node once the cluster exists, if lost disks are replaced
	// automatically. The loss of all of them then stops the store, instead of emptying it.
	NoBootstrap bool

	// Listen is the address to bind the peer port to, if it is not this node's
	// own in Peers. Or give a Listener, which the node then owns.
	Listen   string
	Listener net.Listener

	// TLS, if set, makes every connection between nodes mutual TLS. It is called for each
	// connection, so the certificates can change; the Config method of a certs.Source is such a
	// function. Only two fields of the result are used. Certificates must be valid for Name, both
	// as a server and as a client. RootCAs must sign for this cluster alone, because anyone with a
	// certificate from them can join it.
	TLS func() *tls.Config

	// Insecure permits a peer port beyond loopback without TLS. Whoever can reach the port can then
	// read and change everything. With neither TLS nor Insecure, the port must be on loopback, and
	// on Linux it admits only this process's user and root.
	Insecure bool

	// ClientAddress, if set, is shown in every member's status as the address
	// of this node's HTTP API.
	ClientAddress string

	// Timeout bounds each call, not counting a lookup's wait. The default is
	// [api.DefaultTimeout], which grows in proportion to an ElectionTimeout over its default.
	Timeout time.Duration

	// ElectionTimeout is how long a leader may be silent before it is replaced.
	// Raise it, on every node, if a round trip can take over half that long, or a
	// sync that long. The other time limits between nodes grow with it. It is from
	// 50 ms to 10 s.
	ElectionTimeout time.Duration

	// SnapshotBytes is how much the log grows between snapshots. About half as much is kept after a
	// snapshot, for followers that are briefly away. While a follower is catching up, the log may
	// grow to 16 times this.
	SnapshotBytes int64

	// LogStore is the log store of a new directory; the default is [Pebble]. A
	// directory remembers its own, and refuses another. Nodes need not agree.
	LogStore LogStore

	// MinFreeBytes is the reserve of free disk space. While any voter has less, new
	// keys are refused with [api.NoSpace]. The default is 1 GiB, or half of a smaller disk.
	MinFreeBytes int64

	// Metrics, if set, is where the node registers its metrics until it is closed.
	Metrics prometheus.Registerer

	// Logger receives the node's logs. By default they are dropped.
	Logger *slog.Logger

	// OnFailure, if set, is called once, on a goroutine of its own, if the node
	// stops because its storage failed or it cannot follow its cluster.
	OnFailure func(error)

	// Env replaces the computer that the node runs on. It is for onceward's own tests and its
	// simulation, and no promise of compatibility covers it.
	Env *env.Env
}

// complete checks the options and fills in their defaults.
func (o *Options) complete() error {
	o.Peers = maps.Clone(o.Peers)
	o.ElectionTimeout = cmp.Or(o.ElectionTimeout, DefaultElectionTimeout)
	o.Timeout = cmp.Or(o.Timeout, o.scale().Of(api.DefaultTimeout))
	o.SnapshotBytes = cmp.Or(o.SnapshotBytes, DefaultSnapshotBytes)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Env = cmp.Or(o.Env, env.System())
	if err := checkPeers(o.Peers); err != nil {
		return fmt.Errorf("peers: %w", err)
	}
	if err := address.Check(o.Listen); err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	_, listed := o.Peers[o.Name]
	switch {
	case !listed:
		return fmt.Errorf("name: %.64q is not one of the peers, %s", o.Name, strings.Join(slices.Sorted(maps.Keys(o.Peers)), ", "))
	case o.Listen != "" && o.Listener != nil:
		return errors.New("listen and listener: give one, not both")
	case o.ElectionTimeout < minElectionTimeout:
		return fmt.Errorf("election timeout: %s is under the least, %s", o.ElectionTimeout, minElectionTimeout)
	case o.ElectionTimeout > maxElectionTimeout:
		return fmt.Errorf("election timeout: %s is over the most, %s", o.ElectionTimeout, maxElectionTimeout)
	case o.SnapshotBytes < 0:
		return errors.New("snapshot bytes: must be positive")
	case o.MinFreeBytes < 0:
		return errors.New("min free bytes: must be positive")
	case o.LogStore != "" && !o.LogStore.known():
		return fmt.Errorf("log store: %.40q is neither %s nor %s", o.LogStore, Bolt, Pebble)
	case o.TLS != nil:
		if err := peer.CheckTLS(o.TLS(), o.Name); err != nil {
			return fmt.Errorf("tls: %w", err)
		}
	case !o.Insecure && !loopback.Address(o.address()):
		return fmt.Errorf("the peer port, %s, is beyond loopback and has no TLS, so whoever reached it could change every record; "+
			"give the node a certificate and its CA, or say that it is insecure", o.address())
	}
	return nil
}

func checkPeers(peers map[string]string) error {
	if len(peers) == 0 || len(peers) > members.Max {
		return fmt.Errorf("there are %d, and a cluster has from 1 to %d", len(peers), members.Max)
	}
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		address := peers[name]
		if err := cmp.Or(membership.CheckName(name), membership.CheckAddress(name, address)); err != nil {
			return err
		}
		if owners[address] != "" {
			return fmt.Errorf("%s and %s have the same address, %s", owners[address], name, address)
		}
		owners[address] = name
	}
	return nil
}

// maxVersion returns the newest version of the rules that the node knows.
func (o *Options) maxVersion() driver.Version {
	return cmp.Or(driver.Version(o.Env.MaxVersion), driver.LatestVersion)
}

func (o *Options) scale() peer.Scale { return peer.Scale(o.ElectionTimeout) }

// address returns where the peer port is, or is to be.
func (o *Options) address() string {
	if o.Listener != nil {
		return o.Listener.Addr().String()
	}
	return cmp.Or(o.Listen, o.Peers[o.Name])
}

func (o *Options) listen() (listener net.Listener, err error) {
	listener = o.Listener
	if listener == nil {
		listener, err = address.Listen(o.address(), "give the peer port another address to listen on (--peer-listen, or Options.Listen)")
		if err != nil {
			return nil, fmt.Errorf("open the peer port of %s: %w", o.Name, err)
		}
	}
	if o.TLS == nil && !o.Insecure { // other users can reach loopback too
		listener = loopback.OwnUser(listener, func(why error) {
			o.Logger.Warn("the peer port hung up on a caller; without TLS, run all the nodes as one user, or else give them certificates", "because", why)
		})
	}
	return listener, nil
}
