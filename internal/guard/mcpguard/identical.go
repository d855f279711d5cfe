package mcpguard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/guard"
)

// Identical calls under different keys agree on which of them runs through the
// outbox. Each claims its own key, writes its entry, and only then reads the
// others. So of any two calls, the one that wrote later sees the other, and gives
// way to it. It releases its key before it waits, so that a crash leaves only the
// call that ran in doubt.

// maxTurns is how often a call claims its key. It claims again only after the call
// that it gave way to has ended, so it needs many turns only in a crowd of calls
// that each turn out not to run.
const maxTurns = 16

// deliveryLag is how long after a commit the delivery of its answer is normally recorded.
const deliveryLag = 250 * time.Millisecond

var errGaveWay = errors.New("an identical call under another key came first")

// earlier is an identical call under another key, which must not be repeated.
type earlier struct {
	entry
	record api.Record
}

// do is once.Do, but for a call that gave way to an identical one: that waits for
// the other to end, and then tries again.
func (x *exchange) do(ctx context.Context, op once.Op, run Run) (once.Result[stored], error) {
	waitUntil := time.Now().Add(cmp.Or(x.Wait, once.DefaultWait))
	for turn := 1; ; turn++ {
		result, err := once.Do(ctx, x.store, op, func(ctx context.Context) (stored, error) { return x.run(ctx, run) })
		if guard.Paused(err) && !x.continues && !x.tool.harmlessToRepeat() {
			return x.replayWhilePaused(ctx, op, err)
		}
		if !errors.Is(err, errGaveWay) || guard.Warning(err) != "" {
			return result, err
		}
		first := x.await(ctx, x.earlier.record, waitUntil)
		result.Key = first.Key
		switch {
		case first.State == api.StateInDoubt:
			return result, &once.Error{Code: once.InDoubt, Record: first}
		case first.State == api.StatePending, turn == maxTurns:
			return result, &once.Error{Code: once.InProgress, Record: first}
		}
	}
}

// await returns r's key's record once it is no longer pending, or as it was last seen.
func (x *exchange) await(ctx context.Context, r api.Record, until time.Time) api.Record {
	for r.State == api.StatePending && time.Until(until) >= api.MinDuration {
		answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: r.Namespace, Key: r.Key, Wait: min(time.Until(until), api.MaxWait)})
		if err != nil {
			break
		}
		r = answer.Record
	}
	return r
}

// takeTurn enters the call in the outbox, and returns nil if its tool may run.
// Otherwise it returns the identical call that came first. If that is done, this
// call's entry becomes one for a copy of its answer.
func (x *exchange) takeTurn(ctx context.Context) (*earlier, error) {
	if err := x.adoptOpenCalls(ctx); err != nil {
		return nil, err
	}
	own := entry{call: x.identity, run: runName(x.grant), key: x.grant.Key, fingerprint: x.fingerprint}
	x.entries = []entry{own}
	sinceArrival := time.Since(x.receipt.arrivedAt)
	written, err := x.putEntries(ctx, own)
	if err != nil {
		return nil, err
	}
	own.token = written.Token
	first, others, err := x.findEarlier(ctx, own)
	if first != nil && x.awaitDelivery(ctx, first, written.UpdatedAt.Add(-sinceArrival)) {
		first, others, err = x.findEarlier(ctx, own)
	}
	if first == nil || first.record.State != api.StateCommitted {
		return first, err
	}
	copied := own
	copied.run = first.run
	if _, err := x.putEntries(ctx, copied); err != nil {
		return nil, err
	}
	x.removeEntries(ctx, own)
	x.entries = append(slices.DeleteFunc(others, func(e entry) bool { return e.run != first.run }), copied)
	return first, nil
}

// findEarlier reads the entries of identical calls, and finds the call that came first.
func (x *exchange) findEarlier(ctx context.Context, own entry) (first *earlier, others []entry, err error) {
	others, err = x.entriesOf(ctx, x.identity)
	if err != nil {
		return nil, nil, err
	}
	if x.earlier != nil { // We waited for it, so we are its duplicate even if it has been delivered since.
		others = append(others, x.earlier.entry)
	}
	others, err = x.dropReopened(ctx, x.receipt.asOfArrival(x.identity, others))
	if err != nil {
		return nil, nil, err
	}
	first, err = x.firstOf(ctx, own, others)
	return first, others, err
}

// dropReopened removes the entries of each run whose answer has been copied, and whose
// key an operator has since reopened. Otherwise a copy would answer the call that is
// meant to run again.
func (x *exchange) dropReopened(ctx context.Context, entries []entry) ([]entry, error) {
	var dropped []entry
	for _, original := range entries {
		if !original.isOriginal() {
			continue
		}
		ofRun := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.run != original.run })
		if !slices.ContainsFunc(ofRun, func(e entry) bool { return e.key != original.key }) {
			continue
		}
		answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.Namespace, Key: original.key})
		if err != nil {
			return nil, err
		}
		// Only a committed record is copied, and it changes only if it expires or is
		// reopened. After an expiry, its attempts are counted from the start.
		if r := answer.Record; r.State == api.StateReleased || r.State == api.StatePending && r.Attempts > 1 {
			dropped = append(dropped, ofRun...)
		}
	}
	x.removeEntries(ctx, dropped...)
	return slices.DeleteFunc(entries, func(e entry) bool { return slices.Contains(dropped, e) }), nil
}

// awaitDelivery reports whether first's entry leaves the outbox within deliveryLag of
// its commit. Another process may have delivered the answer and not yet said so.
//
// arrived is the latest that this call can have arrived, by the store's clock. If that
// is before the commit, its client cannot have seen the answer.
func (x *exchange) awaitDelivery(ctx context.Context, first *earlier, arrived time.Time) bool {
	afterCommit := arrived.Sub(first.record.UpdatedAt)
	if first.record.State != api.StateCommitted || afterCommit < 0 {
		return false
	}
	deadline := x.receipt.arrivedAt.Add(deliveryLag - afterCommit)
	for {
		answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.Namespace, Key: first.storeKey()})
		if err == nil && entriesIn([]api.Record{answer.Record}) == nil {
			return true
		}
		if time.Now().After(deadline) || !backoff.Sleep(ctx, deliveryLag/50) {
			return false
		}
	}
}

// firstOf returns the call that own must give way to, if any. Only a call that is
// still running and wrote its entry later does not count: it will give way to own.
func (x *exchange) firstOf(ctx context.Context, own entry, others []entry) (*earlier, error) {
	slices.SortFunc(others, func(a, b entry) int { return cmp.Compare(a.token, b.token) })
	for _, e := range others {
		if e.key == own.key {
			if e.run != own.run { // An earlier grant of our key left it, and did not run.
				x.removeEntries(ctx, e)
			}
			continue
		}
		record, err := x.recordOf(ctx, e)
		switch {
		case errors.Is(err, errStaleEntry):
		case err != nil:
			return nil, err
		case record.State != api.StatePending || e.token < own.token:
			return &earlier{e, record}, nil
		}
	}
	return nil, nil
}

// attachEntries tells the receipt which entries go once the client has the answer under key.
// Those are the entries of every key that holds the answer of the same run.
func (x *exchange) attachEntries(ctx context.Context, key string) {
	if x.entries == nil {
		// After a failure the entries stay, and the answer is replayed once more.
		all, _ := x.entriesOf(ctx, x.identity)
		for _, e := range all {
			if slices.ContainsFunc(all, func(answered entry) bool { return answered.key == key && answered.run == e.run }) {
				x.entries = append(x.entries, e)
			}
		}
	}
	x.receipt.entries = x.entries
}
