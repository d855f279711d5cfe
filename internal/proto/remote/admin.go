package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// Status implements the method of [api.Backend].
func (e *Endpoint) Status(ctx context.Context) (status api.Status, err error) {
	err = e.sendJSON(ctx, request{path: "/v1/status"}, &status)
	return status, fault.OfRead(err)
}

// StateHash asks for the hash of the node's state.
func (e *Endpoint) StateHash(ctx context.Context, index uint64) (hash api.StateHash, err error) {
	err = e.sendJSON(ctx, request{path: httpapi.HashPath(index), heavy: true}, &hash)
	return hash, fault.OfRead(err)
}

// ChangeMembers lists, adds, moves or removes members, and returns them as they then are.
func (e *Endpoint) ChangeMembers(ctx context.Context, change membership.Change) ([]api.Member, error) {
	var reply httpapi.Members
	req := request{path: httpapi.MembersPath(change.Action)}
	if change.Action == membership.List {
		err := e.sendJSON(ctx, req, &reply)
		return reply.Members, fault.OfRead(err)
	}
	req.body, req.heavy = httpapi.Marshal(change), true
	err := e.sendJSON(ctx, req, &reply)
	return reply.Members, err
}

// Resume implements [api.Admin.Resume].
func (e *Endpoint) Resume(ctx context.Context) error {
	return e.sendJSON(ctx, request{path: "/v1/resume", body: []byte("{}")}, new(struct{}))
}

// Remembers implements [api.Admin.Remembers] with a lookup whose header carries the time.
func (e *Endpoint) Remembers(ctx context.Context, seen time.Time) error {
	lookup := httpapi.EncodeLookup(api.Lookup{Namespace: api.DefaultNamespace, Key: relay.ReadyKey})
	return fault.OfRead(e.sendJSON(ctx, request{path: "/v1/lookup", body: lookup, seen: seen}, new(struct{})))
}

// minBackupTimeout is the least time that a node is given to begin a backup.
const minBackupTimeout = 3 * time.Second

// OpenBackup returns the stream of a backup that the node has begun.
func (e *Endpoint) OpenBackup(ctx context.Context) (_ io.ReadCloser, err error) {
	stream, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(e.life, cancel)
	end := func() { stop(); cancel() }
	defer func() {
		err = fault.OfRead(err)
		if err != nil {
			end()
		}
	}()
	req, given := request{path: "/v1/backup", mediaType: httpapi.BinaryType}, max(e.timeout.get(), minBackupTimeout)
	defer time.AfterFunc(given+replyGrace, cancel).Stop()
	resp, err := e.begin(stream, req, given) //nolint:bodyclose // The caller closes it, and so does cancelling.
	if err != nil {
		return nil, e.failure(ctx, stream, err, given)
	}
	reply := response{status: resp.StatusCode, header: resp.Header}
	if reply.status != http.StatusOK {
		reply.body, _ = io.ReadAll(io.LimitReader(resp.Body, httpapi.MaxReplyBytes))
	}
	if _, err := e.interpret(req, reply); err != nil {
		return nil, err
	}
	return backupStream{resp.Body, e.URL, end}, nil
}

type backupStream struct {
	body io.ReadCloser
	url  string
	end  func()
}

func (s backupStream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fault.Unavailable("%s broke the backup off: %w", s.url, err)
	}
	return n, err
}

func (s backupStream) Close() error {
	defer s.end()
	return s.body.Close()
}

// Metrics implements [api.Admin.Metrics].
func (e *Endpoint) Metrics(ctx context.Context) ([]byte, error) {
	page, err := e.send(ctx, request{path: "/metrics", mediaType: "text/plain"})
	return page, fault.OfRead(err)
}
