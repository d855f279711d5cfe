package remote

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/turns"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/stream"
)

const (
	// A node is asked to answer within the endpoint's timeout, which starts at minTimeout. We wait
	// replyGrace longer, so that the node's own explanation of a failure can arrive.
	minTimeout   = 750 * time.Millisecond
	maxDoublings = 5
	replyGrace   = 250 * time.Millisecond

	// plainToTLS is how Go's TLS server answers plain HTTP. It has not read the request.
	plainToTLS = "Client sent an HTTP request to an HTTPS server"
)

// adaptiveTimeout is how long a request may take. It starts short, so that a silent node is soon
// left for another. It doubles each time that it runs out, so that a slow link or disk still gets
// its work done, and a quick answer resets it.
type adaptiveTimeout struct {
	least     time.Duration
	doublings atomic.Int32
}

func (p *adaptiveTimeout) get() time.Duration { return p.least << p.doublings.Load() }

func (p *adaptiveTimeout) learn(given, took time.Duration, answered bool) {
	switch n := p.doublings.Load(); {
	case answered && n > 0 && took < p.least/2:
		p.doublings.Store(0)
	case !answered && took >= given && given == p.least<<n && n < maxDoublings:
		p.doublings.CompareAndSwap(n, n+1)
	}
}

type request struct {
	path      string
	mediaType string        // The body and the reply both have it.
	body      []byte        // It is nil for a GET.
	replyInto *bytes.Buffer // If it is nil, the reply gets a new one.
	wait      time.Duration
	actor     string
	seen      time.Time // If set, it is sent in place of [Pin.Seen].

	// heavy is true if the request may be slow even on a healthy node. It is then given half of the
	// caller's time, if that is more than the endpoint's timeout.
	heavy bool

	shared     bool // It carries the group of a batcher.
	minimal    bool // The reply need not repeat the results that the request has.
	largeReply bool
	lane       *stream.Lane // If it is set, the request may go over that lane's stream.
}

// takeTurn waits until [Config.Unshared] allows the request.
func (e *Endpoint) takeTurn(ctx context.Context, req request) (turns.Turn, error) {
	if e.unshared == nil || req.shared {
		return turns.Turn{}, nil
	}
	size := len(req.body)
	if req.largeReply {
		size = api.MaxBatchBytes
	}
	turn, ok := e.unshared.Take(ctx, size)
	switch {
	case !ok:
		return turn, fault.Ended(ctx, api.AppliedNo)
	case e.life.Err() != nil: // Closing has ended the requests that held the turns.
		turn.End()
		return turns.Turn{}, e.stopped()
	}
	return turn, nil
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func (e *Endpoint) sendJSON(ctx context.Context, req request, reply any) error {
	req.mediaType = httpapi.JSONType
	body, err := e.send(ctx, req)
	if err == nil && httpapi.Unmarshal(body, reply) != nil {
		return e.garbled()
	}
	return err
}

// send makes one request, and returns the body of a reply with status 200.
func (e *Endpoint) send(ctx context.Context, req request) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, fault.Ended(ctx, api.AppliedNo)
	}
	turn, err := e.takeTurn(ctx, req)
	if err != nil {
		return nil, err
	}
	defer turn.End()
	given, began := e.timeout.get(), time.Now()
	if deadline, ok := ctx.Deadline(); ok && req.heavy {
		given = max(given, (deadline.Sub(began) / 2).Truncate(time.Millisecond))
	}
	limited, cancel := context.WithTimeout(ctx, given+req.wait+replyGrace)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()

	if req.lane != nil {
		limited = req.lane.Carry(limited)
	}
	var dial dialTrace
	resp, err := e.roundTrip(dial.watch(limited, e.Transport), req, given)
	e.timeout.learn(given, time.Since(began)-req.wait, err == nil && resp.status == http.StatusOK)
	if err == nil {
		return e.interpret(req, resp)
	}
	err = e.failure(ctx, limited, err, given+req.wait)
	if dial.neverConnected() {
		return nil, fault.With(err, api.AppliedNo)
	}
	return nil, err
}

// failure turns the transport's error into the contract's. The caller's context is ctx, and the
// request ran under limited, which adds the endpoint's timeout.
func (e *Endpoint) failure(ctx, limited context.Context, err error, given time.Duration) error {
	applied := api.AppliedUnknown
	if fault.FailedToDial(err) {
		// Go's transport repeats a POST by itself only if it wrote none of
		// it, so no earlier connection can have carried this one.
		applied = api.AppliedNo
	}
	switch {
	case e.life.Err() != nil:
		return fault.With(e.stopped(), applied)
	case ctx.Err() != nil:
		return fault.Ended(ctx, applied)
	case limited.Err() != nil:
		return fault.With(fault.Unavailable("%s did not answer within %s", e.URL, duration.Format(given+replyGrace)), applied)
	}
	return fault.With(fault.Unavailable("%s: %w", e.URL, err), applied)
}

// begin makes a request, and leaves its reply's body unread.
func (e *Endpoint) begin(ctx context.Context, req request, timeout time.Duration) (*http.Response, error) {
	method := http.MethodPost
	if req.body == nil {
		method = http.MethodGet
	}
	r, err := http.NewRequestWithContext(ctx, method, e.URL+req.path, bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", req.mediaType)
	r.Header.Set(httpapi.TimeoutHeader, duration.Format(timeout))
	if req.minimal {
		r.Header.Set(httpapi.PreferHeader, httpapi.Minimal)
	}
	if req.actor != "" {
		r.Header.Set(httpapi.ActorHeader, req.actor)
	}
	if cluster := e.Pin.Cluster(); cluster != "" {
		r.Header.Set(httpapi.ClusterHeader, cluster)
	}
	// A node needs a leader to check this header. A GET leaves it out, so that a node without one
	// can still report its status.
	if seen := cmp.Or(req.seen, e.Pin.Seen()); !seen.IsZero() && method == http.MethodPost {
		r.Header.Set(httpapi.SeenHeader, seen.Format(time.RFC3339Nano))
	}
	if e.AccessToken != nil {
		if token := e.AccessToken(); token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
	}
	return e.Transport.RoundTrip(r) // An http.Client would follow redirects.
}

func (e *Endpoint) roundTrip(ctx context.Context, req request, timeout time.Duration) (response, error) {
	resp, err := e.begin(ctx, req, timeout)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	body := cmp.Or(req.replyInto, new(bytes.Buffer))
	body.Grow(int(min(max(resp.ContentLength, 0), api.MaxBatchBytes)) + bytes.MinRead)
	_, err = body.ReadFrom(io.LimitReader(resp.Body, httpapi.MaxReplyBytes))
	return response{resp.StatusCode, resp.Header, body.Bytes()}, err
}

// interpret returns the body of a successful reply from the pinned cluster. A reply that is not
// onceward's may come from a proxy that passed the request on, so its effect is unknown.
func (e *Endpoint) interpret(req request, resp response) ([]byte, error) {
	id := api.Identity{
		Cluster: resp.header.Get(httpapi.ClusterHeader),
		Name:    resp.header.Get(httpapi.NodeHeader),
		Role:    api.Role(resp.header.Get(httpapi.RoleHeader)),
	}
	mediaType, _, _ := strings.Cut(resp.header.Get("Content-Type"), ";")
	var problem httpapi.Problem
	isProblem := mediaType == httpapi.ProblemType && httpapi.Unmarshal(resp.body, &problem) == nil && problem.Code != ""
	switch {
	case id.Role == "" && resp.status == http.StatusBadRequest && bytes.HasPrefix(resp.body, []byte(plainToTLS)):
		return nil, fault.Unavailable("%s serves TLS; give its CA, or write https://", e.URL)
	case id.Role == "":
		return nil, fault.Unknown("%s answered with HTTP status %d, and not as onceward does", e.URL, resp.status)
	case isProblem:
		return nil, problem.API()
	case resp.status != http.StatusOK || mediaType != req.mediaType:
		return nil, e.garbled()
	}
	if !e.Pin.accept(id.Cluster) {
		return nil, fault.Unknown("%s is cluster %.40q, not %.40q", e.URL, id.Cluster, e.Pin.Cluster())
	}
	if e.OnReply != nil {
		e.OnReply(id)
	}
	return resp.body, nil
}

func (e *Endpoint) stopped() error { return fault.Unavailable("stopped waiting for %s", e.URL) }

func (e *Endpoint) garbled() error {
	return fault.Unknown("%s sent a reply that cannot be read", e.URL)
}
