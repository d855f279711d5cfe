package oncehttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/fingerprint"
	"github.com/onceward/onceward/internal/refusal"
)

// read finds the request's key and step. If it has either, read finds its scope
// and body too.
func (x *exchange) read() *refusal.Refusal {
	var err error
	if x.key, err = keyIn(x.r.Header[x.opts.KeyHeader]); err != nil {
		return refuse(refusal.KeyInvalid, "%s: %v.", x.opts.KeyHeader, err)
	}
	if refused := x.readStep(); refused != nil {
		return refused
	}
	switch {
	case x.key == "" && x.step == "" && x.opts.KeyOptional:
		return nil
	case x.key == "" && x.step == "":
		return refuse(refusal.KeyMissing, "This request needs the header %s, with a key that is new for each request and the same on its retries.", x.opts.KeyHeader)
	}
	if refused := x.readBody(); refused != nil {
		return refused
	}
	if x.prefix, err = x.opts.Scope.prefixOf(x.unguarded()); err != nil {
		return refuse(refusal.ScopeMissing, "The caller is unknown: %v.", err)
	}
	return nil
}

// readStep reads the body only if the step needs it: the request may yet turn out
// to be unguarded, and then it has no limit.
func (x *exchange) readStep() *refusal.Refusal {
	if x.opts.Step == nil {
		return nil
	}
	r, body := x.r.WithContext(x.r.Context()), &lazyBody{x: x}
	r.Body = io.NopCloser(body)
	var err error
	switch x.step, err = x.opts.Step(r); {
	case body.refused != nil:
		return body.refused
	case err != nil:
		return refuse(refusal.Invalid, "%v", err)
	case len(x.step) > MaxStepBytes:
		return refuse(refusal.Invalid, "The request's step has %d bytes, and the limit is %d.", len(x.step), MaxStepBytes)
	}
	return nil
}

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
		return refuse(refusal.TooLarge, "The body is over the limit of %d bytes. Nothing was run.", tooLarge.Limit)
	} else if err != nil {
		return refuse(refusal.Invalid, "The body could not be read. Nothing was run.")
	}
	// With the body gone, every payload would have the same fingerprint.
	if len(x.body) == 0 && (r.ContentLength > 0 || len(r.PostForm) > 0) {
		x.opts.Logger.Error("onceward: the request's body was read before the guard; put the guard first, or put the body back", "route", x.route(x.target()))
		return refuse(refusal.Misused, "The server read the body before it could be checked. Nothing was run.")
	}
	return nil
}

// op returns the request as an operation of package once.
func (x *exchange) op() once.Op {
	o, target := &x.opts, x.target()
	op := once.Op{
		Namespace: o.Namespace, Fingerprint: x.fingerprint(target), Note: x.route(target), Detach: true,
		Timeout: o.Timeout, Lease: o.Lease, TTL: o.TTL, Wait: o.Wait, Settle: o.Settle,
	}
	if x.key != "" {
		op.Key = x.prefix + x.key
		op.Note += ", " + o.KeyHeader + " " + strconv.Quote(x.key)
	}
	if x.step != "" {
		op.Step = x.prefix + x.step
	}
	return op
}

// fingerprint leaves the host out: a retry may go to another of the servers.
// Extra slashes do not count, since the first try may have been redirected past them.
func (x *exchange) fingerprint(target *url.URL) string {
	return fingerprint.Sequence(
		fingerprint.Bytes([]byte(x.r.Method+" "+path.Clean(target.EscapedPath()))),
		fingerprint.Form(target.RawQuery),
		fingerprint.Body(x.r.Header.Get("Content-Type"), x.body),
	).String()
}

// target returns the URL as it was sent, before any [http.StripPrefix] made two
// routes look alike.
func (x *exchange) target() *url.URL {
	if sent, err := url.ParseRequestURI(x.r.RequestURI); err == nil {
		return sent
	}
	return x.r.URL
}

// route leaves the query out, since it may hold secrets.
func (x *exchange) route(target *url.URL) string {
	const maxPathBytes = 1 << 10
	escaped := target.EscapedPath()
	return strings.ToUpper(x.r.Method) + " " + escaped[:min(len(escaped), maxPathBytes)]
}

// unguarded returns the request as it came.
func (x *exchange) unguarded() *http.Request {
	if x.body == nil {
		return x.r
	}
	r := x.r.WithContext(x.r.Context())
	r.Body = io.NopCloser(bytes.NewReader(x.body))
	return r
}

// guarded returns the request for work that runs under ctx.
func (x *exchange) guarded(ctx context.Context) *http.Request {
	r := x.r.Clone(ctx)
	r.Body, r.GetBody = io.NopCloser(bytes.NewReader(x.body)), nil
	r.ContentLength, r.TransferEncoding = int64(len(x.body)), nil
	r.Header.Del("Expect")
	// The response may be replayed to a client that accepts other encodings.
	r.Header.Set("Accept-Encoding", "identity")
	return r
}
