package api

import (
	"cmp"
	"context"
)

// Request is a call that concerns more than one record: a [History], [Events], [RedactMany],
// [Scrub], [Purge], [SetPolicy], [Move] or [Namespaces], passed by value. Each is safe to repeat.
type Request interface {
	// prepareRequest checks the request and fills in its defaults.
	prepareRequest() (Request, *Error)
}

// requester is a [Backend] that serves each [Request].
type requester interface {
	Request(ctx context.Context, r Request) (reply any, _ error)
}

// Request makes any one request, for code that only passes it on. Each kind also has a method of
// its own name, which gives the type of the reply.
func (s *Store) Request(ctx context.Context, r Request) (reply any, _ error) {
	backend, ok := s.backend.(requester)
	if !ok {
		return nil, refuse(Invalid, "this store's backend has no history, erasure or policies")
	}
	r, invalid := r.prepareRequest()
	if invalid != nil {
		return nil, invalid
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return backend.Request(ctx, r)
}

func request[Reply any](ctx context.Context, s *Store, r Request) (Reply, error) {
	reply, err := s.Request(ctx, r)
	typed, _ := reply.(Reply)
	return typed, err
}

// pageLimit checks how many items a page may have, after giving that its default.
func (v *validator) pageLimit(limit *int, fallback int) {
	*limit = cmp.Or(*limit, fallback)
	v.require(*limit > 0, "limit: must be at least 1")
	if *limit > MaxListLimit {
		v.fail(TooLarge, "limit: %d is over the limit of %d records a page", *limit, MaxListLimit)
	}
}
