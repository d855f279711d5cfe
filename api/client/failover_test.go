package client_test

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/internal/testing/sim"
)

// lab runs servers and clients on a simulated network, where a timeout takes no real time.
type lab struct {
	*testing.T
	host  *sim.Endpoint
	ports int
}

// nobody is an address in a lab that refuses connections.
const nobody = "host:1"

func inLab(t *testing.T, test func(*lab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		host := sim.NewNetwork(time.Millisecond).Attach("host")
		t.Cleanup(host.Close)
		test(&lab{T: t, host: host, ports: 1})
	})
}

func (l *lab) serve(store *api.Store, f fault) (addr string) {
	l.ports++
	handler, port := server.New(store, server.Options{Insecure: true}), strconv.Itoa(l.ports)
	site := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f(w, r, handler) })}
	listener := l.host.Listen(port)
	go func() { _ = site.Serve(listener) }()
	l.Cleanup(func() { _ = site.Close() })
	return "host:" + port
}

func (l *lab) dial(opts client.Options, addrs ...string) *api.Store {
	opts.Transport = remote.NewTransport(l.host.Dial)
	store, err := client.Dial(addrs, opts)
	if err != nil {
		l.Fatal(err)
	}
	l.Cleanup(func() { _ = store.Close() })
	return store
}

func TestACallOutlastsFaultsUnderOneAttempt(t *testing.T) {
	notOnceward := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "bad gateway", http.StatusBadGateway)
	}
	for name, f := range map[string]fault{
		"lost reply": loseReply, "silence": staySilent, "a proxy's error": notOnceward,
		"no leader": refuse("unavailable"), "overloaded": refuse("overloaded"),
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				store := newStore(l.T)
				c := l.dial(client.Options{}, nobody, l.serve(store, inTurn(f, none)))
				granted := do(l.T, c, api.Claim{Step: "s"}, api.Claimed)
				if stored := do(l.T, store, api.Lookup{Step: "s"}, api.OK); stored.Token != granted.Token || stored.Attempts != 1 {
					l.Errorf("granted %+v, stored %+v", granted, stored)
				}
			})
		})
	}
}

func TestASlowNodeIsNotSentABatchAgainNorAnyCallIfItIsTheOnlyOne(t *testing.T) {
	for _, c := range []struct {
		others []string
		ops    []api.Op
	}{
		{[]string{nobody}, []api.Op{api.Mark{Key: "a"}, api.Mark{Key: "b"}}},
		{nil, []api.Op{api.Mark{Key: "a"}}},
	} {
		inLab(t, func(l *lab) {
			slow := l.serve(newStore(l.T), inTurn(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				<-time.After(1200 * time.Millisecond) // longer than the client waits for a silent node
				server.ServeHTTP(w, r)
			}, refuse("no_space")))
			if _, err := l.dial(client.Options{}, append([]string{slow}, c.others...)...).Batch(l.Context(), c.ops...); err != nil {
				l.Errorf("%+v: it was sent again: %v", c, err)
			}
		})
	}
}

func TestAWaitGoesOnAtAnotherNode(t *testing.T) {
	inLab(t, func(l *lab) {
		store := newStore(l.T)
		token := do(l.T, store, api.Claim{Key: "k", Lease: time.Hour}, api.Claimed).Token
		commitFirst := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			do(l.T, store, api.Commit{Key: "k", Token: token}, api.OK)
			server.ServeHTTP(w, r)
		}
		c := l.dial(client.Options{}, l.serve(store, inTurn(none, refuse("unavailable"))), l.serve(store, commitFirst))
		if state := do(l.T, c, api.Lookup{Key: "k", Wait: api.MaxWait}, api.OK).State; state != api.StateCommitted {
			l.Errorf("the wait ended with the record %s", state)
		}
	})
}

func TestAnotherClusterIsNeverTakenForTheFirst(t *testing.T) {
	inLab(t, func(l *lab) {
		first, other := newStore(l.T), newStore(l.T)
		otherAddr := l.serve(other, none)
		learnt := l.dial(client.Options{}, l.serve(first, inTurn(none, refuse("unavailable"))), otherAddr)
		do(l.T, learnt, api.Mark{Key: "k"}, api.Claimed)
		told := l.dial(client.Options{Cluster: first.Admin().Identity().Cluster}, otherAddr)

		for _, c := range []*api.Store{learnt, told} {
			if answer, err := c.Mark(l.Context(), api.Mark{Key: "k"}); err == nil {
				l.Errorf("got %s from another cluster", answer.Outcome)
			}
		}
		if state := do(l.T, other, api.Lookup{Key: "k"}, api.OK).State; state != api.StateAbsent {
			l.Errorf("the other cluster has the key %s", state)
		}
	})
}

// slowLeaders is nodes that each claim to lead, and take this long to say so.
type slowLeaders struct{ take time.Duration }

func (s *slowLeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(s.take):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	header := http.Header{"Content-Type": {"application/json"}, "Onceward-Role": {"leader"}}
	body := io.NopCloser(strings.NewReader(`{"name":"` + r.URL.Hostname() + `"}`))
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: body}, nil
}

func TestAShortDeadlineLeavesOnlyASilentNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := &slowLeaders{take: 10 * time.Millisecond}
		store, err := client.Dial([]string{"first:1", "second:1", "third:1"}, client.Options{Transport: nodes})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		ask := func(limit time.Duration) string {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			status, _ := store.Admin().Status(ctx)
			return status.Name
		}
		if got := ask(time.Second) + "," + ask(time.Millisecond) + "," + ask(time.Second); got != "first,,first" {
			t.Errorf("with one call in a hurry, the answers were from %s", got)
		}

		nodes.take = time.Hour
		for range 3 {
			ask(100 * time.Millisecond)
		}
		nodes.take = 0
		if got := ask(time.Second); got != "second" {
			t.Errorf("after 300 ms of silence, the answer was from %q", got)
		}
	})
}
