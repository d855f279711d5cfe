package raftfsm

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/internal/testing/conformance"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func (c cluster) target(store func() *api.Store) conformance.Target {
	return conformance.Target{
		Store: store, Flat: true,
		Advance: func(d time.Duration) {
			for _, n := range c {
				n.clock.Advance(d)
			}
		},
		Restart: func() {
			c.stop()
			c.start()
		},
	}
}

// Calls go to each node in turn, so the leader answers a third of them and two
// thirds are forwarded. The suite's large results make the log truncate too.
func TestConformance(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, func(o *Options) { o.SnapshotBytes = 4 << 20 })
		var calls atomic.Int64
		conformance.Run(t, c.target(func() *api.Store { return c[calls.Add(1)%3].store() }))
		c.wantSameState()
	})
}

// Each client knows one node, so that calls go to each in turn here too.
func TestConformanceThroughTheClient(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := startCluster(t, pebbleLog)
		var clients []*api.Store
		for _, url := range c.serve(nil) {
			clients = append(clients, c.dial(url))
		}
		var calls atomic.Int64
		conformance.Run(t, c.target(func() *api.Store { return clients[calls.Add(1)%3] }))
	})
}

// serve gives each node an HTTP API, and returns their URLs. If there is an
// after, it is called between a request's effect and its reply, and there are no streams.
func (c cluster) serve(after func(*testNode)) (urls []string) {
	for _, n := range c {
		var handlers sync.Map // by store, since a restart replaces it
		site := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			running := n.running.Load()
			if running == nil {
				panic(http.ErrAbortHandler)
			}
			handler, ok := handlers.Load(running)
			if !ok {
				handler, _ = handlers.LoadOrStore(running, server.New(running.store, server.Options{Streams: after == nil}))
			}
			handler.(http.Handler).ServeHTTP(w, r) // a small reply stays in its buffer
			if after != nil {
				after(n)
			}
		})}
		listener := n.lab.network.Attach(n.computer.Name).Listen("7400")
		go func() { _ = site.Serve(listener) }()
		n.t.Cleanup(func() {
			_ = site.Close()
			for _, handler := range handlers.Range { // The server has handed their streams over to them.
				handler.(*server.Handler).CloseStreams(n.t.Context())
			}
		})
		urls = append(urls, "http://"+listener.Addr().String())
	}
	return urls
}

// dial returns a client of the URLs that serve has returned.
func (c cluster) dial(urls ...string) *api.Store {
	host := c[0].lab.network.Attach("client")
	c[0].t.Cleanup(host.Close) // the client leaves the connections of a given transport open
	store, err := client.Dial(urls, client.Options{Timeout: testkit.Timeout, Transport: remote.NewTransport(host.Dial)})
	must(c[0].t, err)
	c[0].t.Cleanup(func() { _ = store.Close() })
	return store
}
