package oncehttp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/backoff"
)

// defaultRetries is how many times a [Transport] resends a request.
const defaultRetries = 4

// maxRetryAfter is the longest pause that a server can ask for. A response that asks for a longer
// one is returned to the caller.
const maxRetryAfter = time.Minute

// Transport is an [http.RoundTripper] that gives each request one key, and keeps that key across
// retries and redirects. The zero value is ready to use. Use it only with servers that honour the
// key, since any other server treats a retry as a second request.
//
// It retries when it gets no complete response, on a 429, 502, 503 or 504, and on a 409 with
// Retry-After. It never retries a response that is a replay. A request that already has a key keeps
// it, so if a key must outlive your process, save one and set it yourself.
//
// If the last response is a failure, an earlier send may still have taken effect. To try again
// later, reuse the key in the response's Request.Header.
//
// Transport reads up to [MaxResponseBytes] of a response before returning it, so that it can retry
// a truncated body. Server-sent events are passed on as they come.
type Transport struct {
	Base      http.RoundTripper // the default is http.DefaultTransport
	KeyHeader string            // the default is KeyHeader
	Methods   []string          // the methods that get a key and retries; the default is POST and PATCH

	// Retries is how many times to resend a request. The default is 4, and a negative number means
	// none. A body of over [DefaultMaxRequestBytes] is resent only if the request has GetBody.
	Retries int

	// Backoff is as in [once.Op]. If a response's Retry-After asks for a longer pause, of up to a
	// minute, that pause is used instead.
	Backoff time.Duration

	// TryTimeout, if set, gives up on one send after this long, and retries.
	// An [http.Client.Timeout] covers all the sends together.
	TryTimeout time.Duration
}

// SendError is the error of a request that got no response, and so may have taken
// effect. To find out, send it again under the same key.
type SendError struct {
	Key string // as it was in the header
	Err error
}

func (e *SendError) Error() string {
	return fmt.Sprintf("%v (it may have taken effect; retry only under the key %s)", e.Err, e.Key)
}

// Unwrap returns the last send's error.
func (e *SendError) Unwrap() error { return e.Err }

// Timeout reports whether the last send timed out, for [net/url.Error.Timeout].
func (e *SendError) Timeout() bool {
	var cause interface{ Timeout() bool }
	return errors.As(e.Err, &cause) && cause.Timeout()
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(given *http.Request) (*http.Response, error) {
	methods, err := methodsOf(t.Methods)
	if err != nil {
		body := cmp.Or[io.ReadCloser](given.Body, http.NoBody) // A RoundTripper must always close it.
		return nil, errors.Join(fmt.Errorf("oncehttp: %w", err), body.Close())
	}
	if !slices.Contains(methods, strings.ToUpper(given.Method)) {
		return t.base().RoundTrip(given)
	}
	r := given.Clone(given.Context())
	key := t.ensureKey(r)
	resendable, err := makeResendable(r)
	if err != nil {
		return nil, err
	}
	for retries := 0; ; retries++ {
		resp, err := t.send(r)
		pause, again := t.pauseAfter(resp, retries)
		if deadline, ok := r.Context().Deadline(); ok && time.Until(deadline) < pause {
			again = false
		}
		switch {
		case again && resendable && r.Context().Err() == nil:
		case err != nil:
			return nil, &SendError{key, err}
		default:
			return resp, nil
		}
		if resp != nil {
			_ = resp.Body.Close()
		}
		if !backoff.Sleep(r.Context(), pause) {
			return nil, &SendError{key, context.Cause(r.Context())}
		}
		r, err = rewound(r)
		if err != nil {
			return nil, &SendError{key, err}
		}
	}
}

func (t *Transport) base() http.RoundTripper { return cmp.Or(t.Base, http.DefaultTransport) }

// ensureKey returns the key of r, after giving it one if it had none.
func (t *Transport) ensureKey(r *http.Request) string {
	name := cmp.Or(t.KeyHeader, KeyHeader)
	for given, lines := range r.Header { // A map literal may spell the name in any case.
		if !strings.EqualFold(given, name) {
			continue
		} else if strings.TrimSpace(strings.Join(lines, "")) != "" {
			return lines[0]
		}
		delete(r.Header, given)
	}
	key := `"` + rand.Text() + `"`
	// http.Client builds a redirected request from its original, which lacks the key that we added
	// to our copy. Take the key from the request that got the redirect.
	if r.Response != nil && r.Response.Request != nil {
		key = cmp.Or(r.Response.Request.Header.Get(name), key)
	}
	if r.Header == nil {
		r.Header = http.Header{}
	}
	r.Header.Set(name, key)
	return key
}

// send sends r once. It reads ahead in the response, so that a body which is cut
// off is retried here, where the key is known.
func (t *Transport) send(r *http.Request) (*http.Response, error) {
	ctx, cancel := r.Context(), context.CancelFunc(func() {})
	if t.TryTimeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, t.TryTimeout)
	}
	resp, err := t.base().RoundTrip(r.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	rest := cmp.Or[io.ReadCloser](resp.Body, http.NoBody) // A fake transport may leave the body nil.
	done := func() error { defer cancel(); return rest.Close() }
	ahead := int64(MaxResponseBytes + 1)
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		ahead = 0
	}
	start, err := io.ReadAll(io.LimitReader(rest, ahead))
	if err != nil {
		_ = done()
		return nil, err
	}
	resp.Request, resp.Body = r, joinedBody{io.MultiReader(bytes.NewReader(start), rest), done}
	return resp, nil
}

// pauseAfter returns whether to retry after resp, and how long to pause first. resp is nil if the
// send failed.
func (t *Transport) pauseAfter(resp *http.Response, retries int) (pause time.Duration, again bool) {
	if retries >= cmp.Or(t.Retries, defaultRetries) {
		return 0, false
	}
	pause = backoff.Pause(cmp.Or(max(t.Backoff, 0), once.DefaultBackoff), retries)
	if resp == nil {
		return pause, true
	}
	asked, ok := retryAfter(resp.Header.Get("Retry-After"))
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		again = true
	case http.StatusConflict:
		again = ok
	}
	return max(pause, asked), again && asked <= maxRetryAfter && resp.Header.Get(ReplayedHeader) != "true"
}

// retryAfter parses a Retry-After header, which holds a number of seconds or a date.
func retryAfter(text string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(text); err == nil {
		return time.Until(at), true
	}
	return 0, false
}

// makeResendable buffers the body of r and sets GetBody, if r needs that to be sent again. It
// returns false if the body is too long to buffer.
func makeResendable(r *http.Request) (bool, error) {
	body := r.Body
	if body == nil || body == http.NoBody || r.GetBody != nil {
		return true, nil
	}
	start, err := io.ReadAll(io.LimitReader(body, DefaultMaxRequestBytes+1))
	if err != nil {
		return false, errors.Join(err, body.Close())
	}
	if len(start) > DefaultMaxRequestBytes {
		r.Body = joinedBody{io.MultiReader(bytes.NewReader(start), body), body.Close}
		return false, nil
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(start)), nil }
	r.Body, _ = r.GetBody()
	return true, body.Close()
}

// rewound returns r with a fresh body, for another send. It returns a copy, since the last send may
// still be reading r.
func rewound(r *http.Request) (_ *http.Request, err error) {
	r = r.WithContext(r.Context())
	if r.GetBody != nil {
		r.Body, err = r.GetBody()
	}
	return r, err
}

// joinedBody is a body whose start has been read ahead. It reads that start and then the rest, and
// closes the original.
type joinedBody struct {
	io.Reader
	close func() error
}

func (b joinedBody) Close() error { return b.close() }
