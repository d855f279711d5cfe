// Package client is an [api.Store] over HTTP. It links neither Pebble nor Raft.
//
// Concurrent calls share requests, and small requests share streams where the node offers them.
// If a node is dead, silent or has no leader, the call is sent
// again to the next address, under the same attempt id. That goes on until the call is answered,
// its context ends or its timeout passes. The client contacts only the addresses that it was given,
// and prefers the leader among them.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/internal/proto/resend"
)

// Options adjusts [Dial]. The zero value is ready to use.
type Options struct {
	// Timeout bounds each call with all its resends, not counting a lookup's
	// wait. The default is [api.DefaultTimeout].
	Timeout time.Duration

	// Cluster is the id of the store to talk to, as its status shows. Any other
	// is refused, since it would grant every key again. By default the client
	// keeps to the first store that answers it.
	Cluster string

	// TLS, if set, makes every address HTTPS, and its RootCAs say whom to trust. Without TLS or
	// CAFile, an https:// address is checked against the system's roots.
	TLS *tls.Config

	// CAFile, if set, also makes every address HTTPS. It names a PEM file that replaces RootCAs.
	// Each new connection trusts what the file holds at that time.
	CAFile string

	// AccessToken is sent with each request, as a bearer token. So that it is not sent in the clear
	// by mistake, an address beyond loopback then uses HTTPS unless it starts with http://.
	AccessToken string

	// AccessTokenFile names a file that holds the token, in place of AccessToken. The client
	// follows changes to the file, and keeps the last good token while the file is missing or
	// malformed.
	//
	// A rotation must not leave an effect unrecorded. So if the store refuses the token of a
	// commit, renew, abandon or release, that call is resent until its timeout, and then fails as
	// [api.Unavailable].
	AccessTokenFile string

	// Transport, if set, makes the requests and is responsible for TLS. It must never repeat a
	// request by itself. It sees every request, so the client then opens no streams.
	Transport http.RoundTripper
}

// Dial returns a Store on the nodes at addrs, each of which is a host:port or a URL. One node of a
// cluster is enough, but give all of them so that the client survives the loss of any. Dial does
// not connect; call [api.Admin.Ready] to check the connection.
func Dial(addrs []string, opts Options) (*api.Store, error) {
	if len(addrs) == 0 {
		return nil, errors.New("no address was given")
	}
	credentials, err := loadCredentials(opts)
	if err != nil {
		return nil, err
	}
	opts.AccessToken = credentials.token() // Having one decides the scheme of an address.
	urls := make([]string, len(addrs))
	for i, addr := range addrs {
		urls[i], err = baseURL(addr, opts)
		if err != nil {
			return nil, err
		}
	}
	return api.NewStore(newClient(urls, credentials, opts), api.StoreOptions{Timeout: opts.Timeout}), nil
}

// client is the [api.Backend] over HTTP.
type client struct {
	endpoints []*remote.Endpoint
	current   atomic.Int64              // Calls go to the endpoint with this index.
	heard     atomic.Pointer[time.Time] // This is when that endpoint last answered, or became current.
	identity  atomic.Pointer[api.Identity]
	transport *http.Transport // It is nil if the caller supplied a transport.

	credentials credentials
	resend      resend.Policy
	close       context.CancelCauseFunc
	notLeader   chan struct{} // It is signalled when a reply comes from a follower.
	background  sync.WaitGroup
}

func newClient(urls []string, credentials credentials, opts Options) *client {
	life, closeClient := context.WithCancelCause(context.Background())
	c := &client{credentials: credentials, resend: resend.Policy{Life: life, Overloaded: true}, close: closeClient, notLeader: make(chan struct{}, 1)}
	c.identity.Store(&api.Identity{Cluster: opts.Cluster})
	if opts.Transport == nil {
		own := remote.NewTCPTransport(credentials.tls)
		c.transport, opts.Transport = own.Transport, own
	}
	var minTimeout time.Duration
	if len(urls) == 1 { // There is no other node to try, so it is better to wait for a slow one.
		minTimeout = cmp.Or(max(opts.Timeout, 0), api.DefaultTimeout) / 2
	}
	pin := remote.NewPin(opts.Cluster)
	for i, url := range urls {
		c.endpoints = append(c.endpoints, remote.New(remote.Config{
			URL: url, Transport: opts.Transport, Pin: pin, AccessToken: credentials.token, MinTimeout: minTimeout,
			OnReply: func(id api.Identity) { c.replied(i, id) },
		}))
	}
	if len(urls) > 1 {
		c.background.Go(func() { c.followLeader(life) })
	}
	return c
}

func (c *client) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	return c.resend.Execute(ctx, ops, func(ops []api.Op) ([]api.Result, error) {
		return send(ctx, c, func(e *remote.Endpoint) ([]api.Result, error) {
			results, err := e.Execute(ctx, ops)
			return results, c.credentials.awaitRotation(err, ops)
		})
	})
}

func (c *client) List(ctx context.Context, list api.List) (api.Page, error) {
	return read(ctx, c, func(e *remote.Endpoint) (api.Page, error) { return e.List(ctx, list) })
}

func (c *client) Request(ctx context.Context, request api.Request) (any, error) {
	return resend.Request(ctx, c.resend, request, func() (any, error) {
		return send(ctx, c, func(e *remote.Endpoint) (any, error) { return e.Request(ctx, request) })
	})
}

func (c *client) Status(ctx context.Context) (api.Status, error) {
	return read(ctx, c, func(e *remote.Endpoint) (api.Status, error) { return e.Status(ctx) })
}

func (c *client) Metrics(ctx context.Context) ([]byte, error) {
	return read(ctx, c, func(e *remote.Endpoint) ([]byte, error) { return e.Metrics(ctx) })
}

func (c *client) StateHash(ctx context.Context, index uint64) (api.StateHash, error) {
	return read(ctx, c, func(e *remote.Endpoint) (api.StateHash, error) { return e.StateHash(ctx, index) })
}

func (c *client) ChangeMembers(ctx context.Context, change membership.Change) ([]api.Member, error) {
	return resend.Write(ctx, c.resend, func() ([]api.Member, error) {
		return send(ctx, c, func(e *remote.Endpoint) ([]api.Member, error) { return e.ChangeMembers(ctx, change) })
	})
}

func (c *client) Resume(ctx context.Context) error {
	return c.do(ctx, func(e *remote.Endpoint) error { return e.Resume(ctx) })
}

func (c *client) Remembers(ctx context.Context, seen time.Time) error {
	return c.do(ctx, func(e *remote.Endpoint) error { return e.Remembers(ctx, seen) })
}

// read makes a call that has no effect, and resends it until a node answers.
func read[T any](ctx context.Context, c *client, to func(*remote.Endpoint) (T, error)) (T, error) {
	return resend.Read(ctx, c.resend, func() (T, error) { return send(ctx, c, to) })
}

// do makes a call that has no reply, and is safe to repeat.
func (c *client) do(ctx context.Context, to func(*remote.Endpoint) error) error {
	return resend.Do(ctx, c.resend, func() error {
		_, err := send(ctx, c, func(e *remote.Endpoint) (struct{}, error) { return struct{}{}, to(e) })
		return err
	})
}

func (c *client) Backup(ctx context.Context, w *io.PipeWriter) error {
	stream, err := read(ctx, c, func(e *remote.Endpoint) (io.ReadCloser, error) { return e.OpenBackup(ctx) })
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = io.Copy(w, stream)
	return err
}

func (c *client) Identity() api.Identity { return *c.identity.Load() }

func (c *client) Close() error {
	c.close(fault.ErrClosed)
	c.background.Wait()
	for _, e := range c.endpoints {
		e.Close()
	}
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
	return nil
}
