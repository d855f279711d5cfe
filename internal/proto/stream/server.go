package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/descriptors"
	"github.com/onceward/onceward/internal/proto/fault"
)

const (
	// maxStreams leaves most connections to plain requests, since a stream keeps its own while it is idle.
	maxStreams = 8192

	// maxConcurrent limits the requests that all streams have under way, and is more than may wait in a
	// store. Past it a stream serves one request at a time, as a plain connection does.
	maxConcurrent = 20_000

	// A stream is not read while more of its replies than this wait to be written. Otherwise a client
	// that does not read could take all of maxConcurrent.
	maxUnsent = 256

	// linger is how long a closing server keeps a quiet stream open, in case a request is on its way.
	linger = 500 * time.Millisecond

	poll = 5 * time.Millisecond
)

// Server serves streams.
type Server struct {
	handler  http.Handler
	limit    int64
	draining <-chan struct{}

	life context.Context
	end  context.CancelFunc

	streams, requests atomic.Int64
}

// NewServer returns a server that passes each request of a stream to handler, as a POST on the
// stream's connection. Once draining is closed, it asks the clients to leave.
func NewServer(handler http.Handler, draining <-chan struct{}) *Server {
	s := &Server{handler: handler, limit: int64(min(maxStreams, descriptors.Clients()/2)), draining: draining}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Serve makes a stream of r's connection, and returns when that has ended. It returns an error only
// if it has written nothing, and otherwise the status that it has sent.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request) (status int, _ error) {
	defer s.streams.Add(-1)
	if s.streams.Add(1) > s.limit {
		return 0, fault.New(api.Overloaded, "this node has its limit of %d streams; send plain requests", s.limit)
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return 0, fault.Invalid("Upgrade: %s takes only WebSocket connections", Path)
	}
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return http.StatusBadRequest, nil // Accept has sent its refusal, mostly with this status.
	}
	(&session{Server: s, ws: ws, opened: r}).run()
	return http.StatusSwitchingProtocols, nil
}

// Close waits until the clients have left, or their streams have been quiet for a while, or ctx ends.
// It then closes the streams that remain.
func (s *Server) Close(ctx context.Context) {
	for busy := time.Now(); s.streams.Load() > 0 && time.Since(busy) < linger && backoff.Sleep(ctx, poll); {
		if s.requests.Load() > 0 {
			busy = time.Now()
		}
	}
	s.end()
}

// session is the node's end of a stream.
type session struct {
	*Server
	ws     *websocket.Conn
	opened *http.Request

	ctx      context.Context
	cancel   context.CancelFunc
	working  sync.WaitGroup
	spare    atomic.Bool // A worker waits for the next request.
	unsent   atomic.Int64
	panicked atomic.Pointer[string]
}

func (s *session) run() {
	s.ws.SetReadLimit(maxRequestBytes)
	s.ctx, s.cancel = context.WithCancel(s.opened.Context())
	defer context.AfterFunc(s.life, s.cancel)()
	context.AfterFunc(s.ctx, func() { _ = s.ws.CloseNow() })
	go s.announceClosing()

	if garbled := s.readRequests(); garbled {
		s.working.Wait()
		_ = s.ws.Close(websocket.StatusInvalidFramePayloadData, errGarbled.Error())
	}
	s.cancel()
	s.working.Wait()
	if p := s.panicked.Load(); p != nil {
		panic(errors.New(*p)) // net/http logs it, as it does for a plain request.
	}
}

func (s *session) announceClosing() {
	select {
	case <-s.draining:
		notice, _ := message{id: closingID, subject: "closing"}.head(0)
		_ = s.ws.Write(context.Background(), websocket.MessageBinary, notice)
	case <-s.ctx.Done():
	}
}

// readRequests starts to serve each request, until the stream ends or a message cannot be read.
func (s *session) readRequests() (garbled bool) {
	idle := time.AfterFunc(idleTimeout, s.cancel)
	defer idle.Stop()
	next := make(chan message)
	defer close(next)
	for {
		for s.unsent.Load() > maxUnsent && s.ctx.Err() == nil {
			backoff.Sleep(s.ctx, poll)
		}
		_, data, err := s.ws.Read(context.Background())
		if err != nil {
			return false
		}
		idle.Reset(idleTimeout)
		request, err := decode(data)
		if err != nil || request.id == closingID {
			return true
		}
		if s.requests.Add(1) > maxConcurrent {
			s.serve(request)
			continue
		}
		select {
		case next <- request:
		default:
			s.working.Go(func() { s.work(request, next) })
		}
	}
}

// work serves a request, and then any that come next, unless another worker waits for those already.
// A new goroutine for each request would spend a twentieth of a lookup's time on growing its stack.
func (s *session) work(request message, next <-chan message) {
	for more := true; more; {
		s.serve(request)
		if more = s.spare.CompareAndSwap(false, true); more {
			request, more = <-next
			s.spare.Store(false)
		}
	}
}

func (s *session) serve(request message) {
	defer s.requests.Add(-1)
	defer func() {
		if p := recover(); p != nil {
			s.panicked.Store(new(fmt.Sprintf("%v\n%s", p, debug.Stack())))
			s.cancel()
		}
	}()
	r := s.opened.WithContext(s.ctx) // It keeps the connection's host, addresses and TLS.
	r.Method, r.URL, r.Header = http.MethodPost, &url.URL{Path: request.subject}, request.header
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(request.body)), int64(len(request.body))
	w := &replyWriter{session: s, id: request.id, header: http.Header{}}
	s.handler.ServeHTTP(w, r)
	w.finish()
}
