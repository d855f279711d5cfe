// Package resend sends a call again until it is answered.
//
// That is safe because a resend is the same call: a claim or mark repeats its
// attempt, and every other write its token. What it must keep is the truth
// about the effect. If any send may have been applied, so may the call.
package resend

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// The pause before a resend is drawn from the upper half of a range that
// doubles between these.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 128 * time.Millisecond
)

// Policy says when to send again.
type Policy struct {
	// Life ends, with the reason as its cause, when no send can succeed any more.
	Life context.Context

	// Overloaded makes a full queue a reason to wait, not an answer.
	Overloaded bool

	// Elsewhere, if set, reports that a remote caller had better ask another node
	// than wait for this one.
	Elsewhere func() bool
}

// Execute runs ops through send, as an [api.Backend] must.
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

// maxReasons is as many as a cluster has members.
const maxReasons = 9

// Write runs a call that does no harm if it is applied twice. If it gives up, it says
// what each node did, since the last to be asked may know least.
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

// run also returns whether a send that failed may have been applied.
func run[T any](ctx context.Context, p Policy, send func() (T, error)) (reply T, applied api.Applied, err error) {
	applied = api.AppliedNo
	var reason *api.Error // the last failure that was not just the end of ctx
	for pause := firstPause; p.Life.Err() == nil; pause = min(2*pause, longestPause) {
		if reply, err = send(); err == nil {
			return reply, applied, nil
		}
		failure := fault.From(err)
		if failure.Applied != api.AppliedNo {
			applied = api.AppliedUnknown
		}
		// What a node has said explains more than that another could not be reached.
		if (ctx.Err() == nil || !errors.Is(failure, ctx.Err())) && (reason == nil || unreached(reason) || !unreached(failure)) {
			reason = failure
		}
		if !p.retries(ctx, failure) {
			return reply, applied, fault.With(failure, applied)
		}
		wait := pause/2 + rand.N(pause/2)
		resend := time.After(wait)
		// A send that the deadline cut short would turn a plain refusal into an unknown
		// outcome. A relayed call's deadline is not its caller's, who is waiting to try again.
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

func (p Policy) retries(ctx context.Context, failure *api.Error) bool {
	if relay.IsRelayed(ctx) && (failure.Applied != api.AppliedNo || p.Elsewhere != nil && p.Elsewhere()) {
		return false
	}
	return failure.Code == api.Unavailable || failure.Code == api.Overloaded && p.Overloaded
}

func unreached(failure *api.Error) bool {
	op, ok := errors.AsType[*net.OpError](failure)
	return ok && op.Op == "dial"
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
