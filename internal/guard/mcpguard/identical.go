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

// Two calls are identical if they have the same scope, tool and arguments; see [identityOf].
// Identical calls under different keys must agree on which of them runs. They do so through the
// outbox (outbox.go), in which each call has an entry until its answer is delivered. Each call
// claims its own key, writes its entry, and only then reads the other entries. Of any two calls,
// the one that wrote later therefore sees the other, and gives way to it.
//
// A call that gives way releases its key before it waits. After a crash, only the call that really
// ran is then in doubt.

// maxTurns limits how many times one call claims its key. A call claims again only after the call
// that it gave way to has ended, so it reaches the limit only if many identical calls in a row turn
// out not to run.
const maxTurns = 16

// deliveryLag is the time after a commit within which the delivery of its answer is normally
// recorded.
const deliveryLag = 250 * time.Millisecond

var errGaveWay = errors.New("an identical call under another key came first")

// earlier is an identical call under another key that came first, with its record.
type earlier struct {
	entry
	record api.Record
}

// do runs the call through once.Do. If the call gives way to an identical one, do waits for that
// one to end and then tries again.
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

// await waits until r is no longer pending, and returns the latest record of its key. After the
// deadline or an error, it returns the last record that it saw.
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

// takeTurn writes the call's outbox entry, and returns nil if the tool may run. Otherwise it
// returns the identical call that came first. If that call is committed, this one will get a copy
// of its answer, so takeTurn replaces this call's entry with one that names the earlier call's run.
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

// findEarlier returns the identical call that own must give way to, or nil, and the entries of all
// identical calls.
func (x *exchange) findEarlier(ctx context.Context, own entry) (first *earlier, others []entry, err error) {
	others, err = x.entriesOf(ctx, x.identity)
	if err != nil {
		return nil, nil, err
	}
	// This call waited for an earlier one, so it is a duplicate even if that answer has been
	// delivered since.
	if x.earlier != nil {
		others = append(others, x.earlier.entry)
	}
	others, err = x.dropReopened(ctx, x.receipt.asOfArrival(x.identity, others))
	if err != nil {
		return nil, nil, err
	}
	first, err = x.firstOf(ctx, own, others)
	return first, others, err
}

// dropReopened removes the entries of each run whose answer was copied to another key, and whose
// original key an operator has since reopened. Otherwise the copy would answer a call that is meant
// to run again. It returns the remaining entries.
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
		// The original was committed when it was copied, so it has changed only if it expired or
		// was reopened. A claim after an expiry makes a new record, whose Attempts is 1. After a
		// reopen it is more.
		if r := answer.Record; r.State == api.StateReleased || r.State == api.StatePending && r.Attempts > 1 {
			dropped = append(dropped, ofRun...)
		}
	}
	x.removeEntries(ctx, dropped...)
	return slices.DeleteFunc(entries, func(e entry) bool { return slices.Contains(dropped, e) }), nil
}

// awaitDelivery waits until deliveryLag after first's commit, and reports whether first's entry
// left the outbox in that time. Another process may have delivered the answer and not yet recorded
// that.
//
// arrived is an upper bound, on the store's clock, for the time at which this call came. If that is
// before the commit, the client cannot have seen the answer, so there is no need to wait.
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

// firstOf returns the call that own must give way to, or nil. It skips a call that is still running
// and wrote its entry after own, because that call will give way to own.
func (x *exchange) firstOf(ctx context.Context, own entry, others []entry) (*earlier, error) {
	slices.SortFunc(others, func(a, b entry) int { return cmp.Compare(a.token, b.token) })
	for _, e := range others {
		if e.key == own.key {
			// An entry for our key under another run is left from an earlier grant that did not
			// run.
			if e.run != own.run {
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

// attachEntries tells the receipt which entries to remove once the client has the answer under key.
// They are the entries of every key that holds the answer of the same run.
func (x *exchange) attachEntries(ctx context.Context, key string) {
	if x.entries == nil {
		// If this listing fails, the entries stay. The only cost is one more replay.
		all, _ := x.entriesOf(ctx, x.identity)
		for _, e := range all {
			if slices.ContainsFunc(all, func(answered entry) bool { return answered.key == key && answered.run == e.run }) {
				x.entries = append(x.entries, e)
			}
		}
	}
	x.receipt.entries = x.entries
}
