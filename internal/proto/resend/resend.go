// Package resend sends a call again until it is answered.
//
// That is safe because the store recognises a resend: a claim or a mark repeats its attempt, and
// every other write repeats its token. The final error must still be true of all the sends. If any
// of them may have been applied, it says that the call may have been.
package resend

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

// The pause before a resend doubles from the first of these to the second, with jitter.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 128 * time.Millisecond
)

// Policy says when to send again.
type Policy struct {
	// Life ends when no send can succeed any more, for example because the store was closed. Its
	// cause is the reason.
	Life context.Context

	// Overloaded makes a call that met a full queue wait and try again, instead of failing.
	Overloaded bool

	// Elsewhere, if set, reports that a remote caller should ask another node instead of waiting
	// for this one. A relayed call then fails at once.
	Elsewhere func() bool
}

// Execute sends ops until they are answered. A lookup that waits is resent with only the rest of
// its wait.
func (p Policy) Execute(ctx context.Context, ops []api.Op, send func([]api.Op) ([]api.Result, error)) ([]api.Result, error) {
	next := func() ([]api.Result, error) { return send(ops) }
	if lookup, ok := wire.Waiting(ops); ok {
		end := time.Now().Add(lookup.Wait)
		next = func() ([]api.Result, error) {
			rest := lookup
			rest.Wait = max(time.Until(end), 0)
			return send([]api.Op{rest})
		}
	}
	results, applied, err := run(ctx, p, next)
	for i, result := range results {
		if result.Err != nil && applied == api.AppliedUnknown {
			results[i].Err = fault.With(result.Err, applied)
		}
	}
	return results, err
}

// Read runs a call that has no effect.
func Read[T any](ctx context.Context, p Policy, send func() (T, error)) (T, error) {
	reply, _, err := run(ctx, p, send)
	return reply, fault.OfRead(err)
}

// Request runs a prepared request, as a read or as a write.
func Request(ctx context.Context, p Policy, request api.Request, send func() (any, error)) (any, error) {
	if httpapi.KindOf(request).Writes {
		return Write(ctx, p, send)
	}
	return Read(ctx, p, send)
}

// maxReasons limits the failures that one error lists. It is the most members that a cluster can
// have.
const maxReasons = 9

// Write runs a call that does no harm if it is applied twice. If it gives up, its error lists each
// different failure, because the last node to be asked may know the least.
func Write[T any](ctx context.Context, p Policy, send func() (T, error)) (T, error) {
	var reasons []string
	reply, _, err := run(ctx, p, func() (T, error) {
		reply, err := send()
		if err != nil && ctx.Err() == nil && len(reasons) < maxReasons && !slices.Contains(reasons, fault.From(err).Detail) {
			reasons = append(reasons, fault.From(err).Detail)
		}
		return reply, err
	})
	if err == nil || ctx.Err() == nil || len(reasons) == 0 {
		return reply, err
	}
	failure := *fault.From(err)
	failure.Detail = strings.Join(reasons, "; ")
	return reply, &failure
}

// run calls send until it succeeds or a resend is pointless. The result applied says whether any of
// the sends that failed may have taken effect.
func run[T any](ctx context.Context, p Policy, send func() (T, error)) (reply T, applied api.Applied, err error) {
	applied = api.AppliedNo
	var reason *api.Error // This is the failure to report if time runs out.
	for pause := firstPause; p.Life.Err() == nil; pause = min(2*pause, longestPause) {
		reply, err = send()
		if err == nil {
			return reply, applied, nil
		}
		failure := fault.From(err)
		if failure.Applied != api.AppliedNo {
			applied = api.AppliedUnknown
		}
		// Keep the failure that explains most. What a node said is better than a failure to connect.
		outOfTime := ctx.Err() != nil && errors.Is(failure, ctx.Err())
		if !outOfTime && (reason == nil || fault.FailedToDial(reason) || !fault.FailedToDial(failure)) {
			reason = failure
		}
		if !p.retries(ctx, failure) {
			return reply, applied, fault.With(failure, applied)
		}
		wait := backoff.Jitter(pause)
		resend := time.After(wait)
		// Do not resend just before the deadline: a send that is cut short would turn a plain
		// refusal into an unknown outcome. A relayed call is exempt, because its remote caller has
		// a later deadline and will try again.
		if end, ok := ctx.Deadline(); ok && applied == api.AppliedNo && !relay.IsRelayed(ctx) && time.Until(end) < wait+pause {
			resend = nil
		}
		select {
		case <-resend:
		case <-p.Life.Done():
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return reply, applied, gaveUp(ctx, reason, applied)
		}
	}
	return reply, applied, fault.With(context.Cause(p.Life), applied)
}

// retries reports whether failure is a reason to send again. A relayed call that may have been applied
// is never resent, because the server promises to apply a request at most once.
func (p Policy) retries(ctx context.Context, failure *api.Error) bool {
	if relay.IsRelayed(ctx) && (failure.Applied != api.AppliedNo || p.Elsewhere != nil && p.Elsewhere()) {
		return false
	}
	return failure.Code == api.Unavailable || failure.Code == api.Overloaded && p.Overloaded
}

func gaveUp(ctx context.Context, reason *api.Error, applied api.Applied) error {
	if reason == nil {
		return fault.Ended(ctx, applied)
	}
	return &api.Error{Code: reason.Code, Applied: applied, Detail: reason.Detail, Err: ctx.Err()}
}

// Do is [Write] for a call that has no reply.
func Do(ctx context.Context, p Policy, send func() error) error {
	_, err := Write(ctx, p, func() (struct{}, error) { return struct{}{}, send() })
	return err
}
