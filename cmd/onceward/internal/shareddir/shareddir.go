// Package shareddir lets several processes use one data directory, with no server.
//
// The process that holds the directory's lock is its owner. It runs the store, and serves the HTTP
// API on a Unix socket in the directory. The other processes call it there, and try to take the
// lock whenever a call fails. A call that was in flight is sent again to the next owner, as it
// would be to the next leader of a cluster.
package shareddir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/disk/datadir"
	"github.com/onceward/onceward/internal/env"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/remote"
	"github.com/onceward/onceward/internal/proto/resend"
)

// Open returns the store in dir, once this process has become its owner or the owner has answered.
// Like [engine.Open], it creates the store if dir is missing or empty.
func Open(ctx context.Context, dir string, opts engine.Options) (*api.Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	b := newBackend(dir, opts)
	store := api.NewStore(b, api.StoreOptions{Timeout: opts.Timeout})
	err = b.own()
	if errors.Is(err, env.ErrInUse) {
		err = store.Admin().Ready(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// backend is the [api.Backend] of a directory, whoever owns it.
type backend struct {
	dir       string
	opts      engine.Options
	transport *http.Transport
	owner     *remote.Endpoint // used while another process is the owner
	resend    resend.Policy
	end       context.CancelCauseFunc

	owning  sync.Mutex                // held to become the owner, and to close
	owned   atomic.Pointer[api.Store] // nil unless this process is the owner
	unshare func()                    // closes the socket of the owned store
}

func newBackend(dir string, opts engine.Options) *backend {
	life, end := context.WithCancelCause(context.Background())
	b := &backend{dir: dir, opts: opts, resend: resend.Policy{Life: life, Overloaded: true}, end: end}
	b.transport = remote.NewTransport(func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, dir) }).Transport
	b.owner = remote.New(remote.Config{URL: "http://owner", Transport: b.transport, Pin: remote.NewPin(""), MinTimeout: opts.Timeout / 2})
	return b
}

// own makes this process the owner, unless it already is or has been closed. It returns
// [env.ErrInUse] if another process is the owner.
func (b *backend) own() error {
	b.owning.Lock()
	defer b.owning.Unlock()
	if b.owned.Load() != nil || b.resend.Life.Err() != nil {
		return nil
	}
	// If we have called an earlier owner, the directory must still hold the same store, with all
	// the writes that it showed us. Any other store would grant those keys again.
	known := b.owner.Pin.Cluster()
	if known != "" && !datadir.Exists(b.dir) {
		return fmt.Errorf("the store in %s is gone", b.dir)
	}
	store, err := engine.Open(b.dir, b.opts)
	if err != nil {
		return err
	}
	if known != "" && store.Admin().Identity().Cluster != known {
		return errors.Join(fmt.Errorf("the store in %s has been replaced by another", b.dir), store.Close())
	}
	if err := store.Admin().Remembers(b.resend.Life, b.owner.Pin.Seen()); err != nil {
		return errors.Join(err, store.Close())
	}
	b.unshare = Listen(b.dir, store, b.opts.Logger)
	b.owned.Store(store)
	return nil
}

// send makes one attempt at a request. It calls local if this process is the owner, and otherwise
// call. If the owner is unavailable, it tries to become the owner before it returns the error, so
// that the caller's next attempt can succeed.
func send[T any](ctx context.Context, b *backend, local func(*api.Store) (T, error), call func() (T, error)) (T, error) {
	if store := b.owned.Load(); store != nil {
		return local(store)
	}
	reply, err := call()
	if err == nil || fault.From(err).Code != api.Unavailable || ctx.Err() != nil {
		return reply, err
	}
	ownErr := b.own()
	switch {
	case errors.Is(ownErr, env.ErrInUse):
		err = fault.With(fault.Unavailable("%w (it did not answer on the directory's socket)", ownErr), fault.From(err).Applied)
	case ownErr != nil:
		b.end(fault.Unavailable("%w", ownErr))
		if b.opts.OnFailure != nil {
			b.opts.OnFailure(ownErr)
		}
	}
	return reply, err
}

func (b *backend) Execute(ctx context.Context, ops []api.Op) ([]api.Result, error) {
	if store := b.owned.Load(); store != nil {
		return execute(ctx, store, ops)
	}
	return b.resend.Execute(ctx, ops, func(ops []api.Op) ([]api.Result, error) {
		return send(ctx, b,
			func(store *api.Store) ([]api.Result, error) { return execute(ctx, store, ops) },
			func() ([]api.Result, error) { return b.owner.Execute(ctx, ops) })
	})
}

func execute(ctx context.Context, store *api.Store, ops []api.Op) ([]api.Result, error) {
	if len(ops) > 1 {
		return store.Batch(ctx, ops...)
	}
	answer, err := store.Do(ctx, ops[0]) // Unlike Batch, Do lets a lookup wait.
	if err != nil {
		return nil, err
	}
	return []api.Result{{Answer: answer}}, nil
}

// read is [send] with retries, for a request that has no effect.
func read[T any](ctx context.Context, b *backend, local func(*api.Store) (T, error), call func() (T, error)) (T, error) {
	return resend.Read(ctx, b.resend, func() (T, error) { return send(ctx, b, local, call) })
}

func (b *backend) List(ctx context.Context, list api.List) (api.Page, error) {
	return read(ctx, b,
		func(store *api.Store) (api.Page, error) { return store.List(ctx, list) },
		func() (api.Page, error) { return b.owner.List(ctx, list) })
}

func (b *backend) Request(ctx context.Context, request api.Request) (any, error) {
	return resend.Request(ctx, b.resend, request, func() (any, error) {
		return send(ctx, b,
			func(store *api.Store) (any, error) { return store.Request(ctx, request) },
			func() (any, error) { return b.owner.Request(ctx, request) })
	})
}

func (b *backend) Status(ctx context.Context) (api.Status, error) {
	return read(ctx, b,
		func(store *api.Store) (api.Status, error) { return store.Admin().Status(ctx) },
		func() (api.Status, error) { return b.owner.Status(ctx) })
}

// Remembers serves a client of `onceward share`, which may have seen an earlier owner's writes.
func (b *backend) Remembers(ctx context.Context, seen time.Time) error {
	if store := b.owned.Load(); store != nil {
		return store.Admin().Remembers(ctx, seen)
	}
	b.owner.Pin.Saw(seen) // The owner checks it with the next call.
	return nil
}

func (b *backend) Resume(ctx context.Context) error {
	return resend.Do(ctx, b.resend, func() error {
		_, err := send(ctx, b,
			func(store *api.Store) (any, error) { return nil, store.Admin().Resume(ctx) },
			func() (any, error) { return nil, b.owner.Resume(ctx) })
		return err
	})
}

func (b *backend) Backup(ctx context.Context, w *io.PipeWriter) error {
	var stream io.ReadCloser
	owned, err := read(ctx, b,
		func(store *api.Store) (*api.Store, error) { return store, nil },
		func() (_ *api.Store, err error) { stream, err = b.owner.OpenBackup(ctx); return nil, err })
	switch {
	case err != nil:
	case owned != nil:
		_, err = owned.Admin().Backup(ctx, w)
	default:
		defer stream.Close()
		_, err = io.Copy(w, stream)
	}
	return err
}

func (b *backend) Identity() api.Identity {
	if store := b.owned.Load(); store != nil {
		return store.Admin().Identity()
	}
	return api.Identity{Cluster: b.owner.Pin.Cluster(), Name: "standalone", Role: api.RoleStandalone}
}

func (b *backend) Close() error {
	b.end(fault.Closed())
	b.owner.Close()
	b.transport.CloseIdleConnections()
	b.owning.Lock()
	defer b.owning.Unlock()
	store := b.owned.Load()
	if store == nil {
		return nil
	}
	b.unshare()
	return store.Close()
}
