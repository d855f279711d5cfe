package oncehttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/onceward/onceward/internal/guard/refusal"
)

// read finds the request's key and step. If the request has either, read also reads its body and
// finds its scope. It returns nil unless the request must be refused.
func (x *exchange) read() *refusal.Refusal {
	if refused := x.readKey(); refused != nil {
		return refused
	}
	if refused := x.readStep(); refused != nil {
		return refused
	}
	switch {
	case x.key == "" && x.step == "" && x.opts.KeyOptional:
		return nil
	case x.key == "" && x.step == "" && x.opts.KeyJSON != "":
		return newRefusal(refusal.KeyMissing, "This request needs a JSON body that has its key at %s.", x.opts.KeyJSON)
	case x.key == "" && x.step == "":
		return newRefusal(refusal.KeyMissing, "This request needs the header %s, with a key that is new for each request and the same on its retries.", x.opts.KeyHeader)
	}
	if refused := x.readBody(); refused != nil {
		return refused
	}
	if err := x.readScope(); err != nil {
		return newRefusal(refusal.ScopeMissing, "The caller is unknown: %v.", err)
	}
	return nil
}

func (x *exchange) readKey() *refusal.Refusal {
	var err error
	if x.opts.KeyJSON == "" {
		x.key, err = keyIn(x.r.Header[x.opts.KeyHeader])
	} else if refused := x.readBody(); refused != nil {
		return refused
	} else {
		x.key, err = keyAt(x.body, x.opts.KeyJSON)
	}
	if err != nil {
		return newRefusal(refusal.KeyInvalid, "%s: %v.", x.keySource(), err)
	}
	return nil
}

// readStep calls [Options.Step]. The body is read only if that function reads it, because the
// request may yet turn out to be unguarded, and the limit on the body then does not apply.
func (x *exchange) readStep() *refusal.Refusal {
	if x.opts.Step == nil || !x.needsKey(x.r) {
		return nil
	}
	r, body := x.r.WithContext(x.r.Context()), &lazyBody{x: x}
	r.Body = io.NopCloser(body)
	var err error
	x.step, err = x.opts.Step(r)
	switch {
	case body.refused != nil:
		return body.refused
	case err != nil:
		return newRefusal(refusal.Invalid, "%v", err)
	case len(x.step) > maxStepBytes:
		return newRefusal(refusal.Invalid, "The request's step has %d bytes, and the limit is %d.", len(x.step), maxStepBytes)
	}
	return nil
}

// lazyBody is the body that [Options.Step] sees. Its first Read loads the real body into x.body.
type lazyBody struct {
	x       *exchange
	rest    io.Reader
	refused *refusal.Refusal
}

func (b *lazyBody) Read(into []byte) (int, error) {
	if b.rest == nil {
		b.refused = b.x.readBody()
		b.rest = bytes.NewReader(b.x.body)
	}
	if b.refused != nil {
		return 0, errors.New(b.refused.Detail)
	}
	return b.rest.Read(into)
}

// readBody loads the request's body into x.body, unless it is there already.
func (x *exchange) readBody() *refusal.Refusal {
	if x.body != nil {
		return nil
	}
	r, limit := x.r, x.opts.MaxRequestBytes
	var err error
	switch {
	case r.ContentLength > limit:
		err = &http.MaxBytesError{Limit: limit}
	case r.Body == nil:
		x.body = []byte{}
	default:
		x.body, err = io.ReadAll(http.MaxBytesReader(x.w, r.Body, limit))
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newRefusal(refusal.TooLarge, "The body is over the limit of %d bytes. Nothing was run.", tooLarge.Limit)
	} else if err != nil {
		return newRefusal(refusal.Invalid, "The body could not be read. Nothing was run.")
	}
	// Something in front of the guard has consumed the body. Every payload would then have the same
	// fingerprint.
	if len(x.body) == 0 && (r.ContentLength > 0 || len(r.PostForm) > 0) {
		x.opts.Logger.Error("onceward: the request's body was read before the guard; put the guard first, or put the body back", "method", x.method())
		return newRefusal(refusal.Misused, "The server read the body before it could be checked. Nothing was run.")
	}
	return nil
}

// unguarded returns the request as it came, with its body restored if the guard has read it.
func (x *exchange) unguarded() *http.Request {
	if x.body == nil {
		return x.r
	}
	r := x.r.WithContext(x.r.Context())
	r.Body = io.NopCloser(bytes.NewReader(x.body))
	return r
}

// guarded returns a copy of the request for a handler or a reconciler that runs under ctx.
func (x *exchange) guarded(ctx context.Context) *http.Request {
	r := x.r.Clone(ctx)
	r.Body, r.GetBody = io.NopCloser(bytes.NewReader(x.body)), nil
	r.ContentLength, r.TransferEncoding = int64(len(x.body)), nil
	r.Header.Del("Expect")
	// The response may be replayed to a client that accepts other encodings.
	r.Header.Set("Accept-Encoding", "identity")
	if len(x.body) > 0 {
		return r
	}
	// Go's transport resends a GET whatever its headers (Go 1.26.8, net/http/request.go:1537),
	// unless it may have a body. An unknown length makes a forwarded request look as if it may.
	if r.Method == http.MethodGet {
		r.ContentLength = -1
	}
	return r.WithContext(withoutResends(ctx))
}
