package mcpguard

import (
	"context"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/verdict"
)

// A note or a log says no more of a tool's failure than these do. The tool's own message often
// quotes its arguments, which may be secret.
var (
	errToolFailed = errors.New("the tool answered with an error")
	errTurnedAway = errors.New("the server asked for input, or for another kind of request")
)

// run is the function that once.Do runs while the call holds its key.
func (x *exchange) run(ctx context.Context, run Run) (stored, error) {
	x.grant, _ = once.GrantFrom(ctx)
	switch {
	// This call continues one that took its turn in its first round.
	case x.answers != nil:
	case x.requestState != "":
		return stored{}, once.DidNotRun(errStray)
	case !x.tool.harmlessToRepeat():
		first, err := x.takeTurn(ctx)
		x.earlier = first
		if err != nil {
			return stored{}, x.didNotRun(ctx, err)
		} else if first != nil {
			return x.giveWay(ctx, first.record)
		}
	}
	if ctx.Err() != nil { // The key was taken over while the call took its turn.
		return stored{}, x.turnAway(ctx, context.Cause(ctx))
	}
	// The timeout starts here, so that time spent on the outbox does not count against the tool.
	ctx, cancel := context.WithTimeout(ctx, x.Timeout)
	defer cancel()
	x.ran = true
	response, err := run(ctx, x.forwarded())
	if verdict.RanNothing(verdict.Of(err)) {
		return stored{}, x.turnAway(ctx, err)
	} else if err != nil {
		return stored{}, err
	}
	return x.conclude(ctx, response, ctx.Err() != nil)
}

// giveWay ends a call that is identical to first, without running the tool. If first is committed,
// its answer is stored under this call's key too, so that a retry under this key gets the same.
// The note says so, for a redaction to find it.
func (x *exchange) giveWay(ctx context.Context, first api.Record) (stored, error) {
	if first.State != api.StateCommitted {
		return stored{}, x.didNotRun(ctx, errGaveWay)
	}
	x.copied, x.copyNote = true, names.CopyOf+first.Key
	kept, final := readStored(first.Result)
	if final {
		return kept, once.Final(errToolFailed)
	}
	return kept, nil
}

// conclude records the tool's answer and its verdict in x, and returns the value and error that
// make once.Do act on that verdict.
func (x *exchange) conclude(ctx context.Context, response Response, contextEnded bool) (stored, error) {
	x.response, x.verdict = &response, x.verdictOn(response, contextEnded)
	switch result := response.Result; x.verdict {
	case verdict.Done:
		return storedOf(result), nil
	case verdict.Final:
		return storedOf(result), once.Final(errToolFailed)
	case verdict.NotRun:
		return stored{}, x.didNotRun(ctx, errToolFailed)
	case turnedAway:
		return stored{}, x.turnAway(ctx, errTurnedAway)
	case waiting:
		if err := x.keepQuestion(ctx, result.JSON(), digestOf(result.Text("requestState"))); err != nil {
			// Without the stored question the client could not continue, so it must not be asked.
			x.response, x.verdict = nil, verdict.InDoubt
			return stored{}, errors.Join(errAsked, err)
		}
		return stored{}, errAsked
	}
	return stored{}, errToolFailed
}

// didNotRun returns an error that makes once.Do release the key. It removes the call's entries
// first, while we still hold the key.
func (x *exchange) didNotRun(ctx context.Context, reason error) error {
	x.removeEntries(ctx, x.entries...)
	x.entries = nil
	return once.DidNotRun(reason)
}

// turnAway ends a request that had no effect. A first round releases its key. A later round must
// not, since an earlier one may have acted, so it stores the question again and the call goes on
// waiting for input.
func (x *exchange) turnAway(ctx context.Context, reason error) error {
	if x.answers == nil {
		return x.didNotRun(ctx, reason)
	}
	return errors.Join(errAsked, x.keepQuestion(ctx, x.answers.Result, x.answers.Fingerprint))
}

// settle commits or releases a key that once.Do has left in doubt, now that its
// outcome is known. The store refuses this if an operator has taken the key since.
func (x *exchange) settle(ctx context.Context, kept stored, outcome error) error {
	var op api.Op
	switch g, v := x.grant, verdict.Of(outcome); {
	case v == verdict.InDoubt:
		return nil
	case verdict.RanNothing(v):
		op = api.Release{Namespace: g.Namespace, Key: g.Key, Token: g.Token, Note: x.note}
	default:
		op = api.Commit{Namespace: g.Namespace, Key: g.Key, Token: g.Token, Note: x.note, Result: kept.encode(outcome), FreeStep: outcome != nil}
	}
	answer, err := x.store.Do(context.WithoutCancel(ctx), op)
	if err == nil && answer.Outcome != api.OK {
		err = once.ErrLeaseLost
	}
	if err != nil {
		x.Logger.Warn("onceward: cannot record a tool's answer", "call", x.tool.Name, "namespace", x.Namespace, "key", guard.CallersKey(x.grant.Key), "error", err)
	}
	return err
}

// late records an answer that arrived after its call was left in doubt.
func (x *exchange) late(ctx context.Context, response Response) {
	kept, outcome := x.conclude(ctx, response, false)
	_ = x.settle(ctx, kept, outcome) // It logs its own error.
}
