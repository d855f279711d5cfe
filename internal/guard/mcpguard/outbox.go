package mcpguard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/guard/fingerprint"
	"github.com/onceward/onceward/internal/proto/listing"
)

// A model that sees a timeout often calls again under a fresh key. The outbox lets the guard
// recognise such a call as a retry. It has an entry for each call whose answer the client has not
// yet received. The entry is written before the tool runs and removed after the answer is
// delivered, so a crash at any point in between leaves it in place.
//
// An entry only points to its call's key. That key's record says whether the call is running, in
// doubt or done, and it is the only record that an operator ever has to settle.
//
// The store cannot delete a record, and a committed record cannot change. An entry is therefore a
// released record, which is never in doubt and can be written again. It has the longest TTL,
// because a call in doubt never expires. To remove an entry, we write it again with the shortest
// TTL.

const (
	// reservedPrefix starts the keys of the guard's own records. A model may not use it.
	reservedPrefix = "onceward/"

	// An entry's key is outboxPrefix, then "<call>/<run>/<key>".
	outboxPrefix = reservedPrefix + "outbox/"

	entryNote = "the MCP client has not had the answer to the call whose key ends this one; there is nothing to settle here"

	// sweepInterval is how often a guard looks for entries that have outlived their call.
	sweepInterval = time.Hour
)

// entry records that the client has not received the answer that is, or will be, stored under key.
type entry struct {
	call        string // The identity that identical calls share; see [identityOf].
	run         string // Names one run of the tool. Several keys may hold its answer.
	key         string // The call's key, with its scope's prefix.
	fingerprint string // The fingerprint in that key's record.

	// token is the fencing token of the entry's own record. It orders entries by when they were
	// written.
	token api.Token
}

func (e entry) storeKey() string { return outboxPrefix + e.call + "/" + e.run + "/" + e.key }

// runName names a run after its grant. The name ends in a hash of the key that ran, so that the
// original's entry can be told from those of keys that hold a copy.
func runName(grant once.Grant) string { return fmt.Sprint(grant.Token, keyTag(grant.Key)) }

func keyTag(key string) string {
	digest := fingerprint.Bytes([]byte(key))
	return fmt.Sprintf("-%x", digest[:8])
}

func (e entry) isOriginal() bool { return strings.HasSuffix(e.run, keyTag(e.key)) }

// identityOf hashes what identical calls have in common: the scope, and the request's fingerprint,
// which covers the tool and its arguments.
func identityOf(scopePrefix, request string) string {
	return fingerprint.Bytes([]byte(scopePrefix + request)).String()
}

// putEntries writes entries, and returns the record of the last.
func (g *Guard) putEntries(ctx context.Context, entries ...entry) (api.Record, error) {
	return g.writeEntries(ctx, api.MaxTTL, entries)
}

// removeEntries removes entries, and only logs a failure. An entry that stays behind can cause a
// replay of an answer that the client already has, but never a second run.
func (g *Guard) removeEntries(ctx context.Context, entries ...entry) {
	if _, err := g.writeEntries(ctx, api.MinDuration, entries); err != nil {
		g.Logger.Warn("onceward: cannot record that an answer was delivered", "namespace", g.Namespace, "error", err)
	}
}

// writeEntries claims and releases each entry's key in the same batch, which leaves a released
// record with this TTL. It returns the last entry's record.
func (g *Guard) writeEntries(ctx context.Context, ttl time.Duration, entries []entry) (last api.Record, _ error) {
	for chunk := range slices.Chunk(entries, api.MaxBatchOps/2) {
		var ops []api.Op
		for _, e := range chunk {
			key, attempt := e.storeKey(), rand.Text()
			ops = append(ops,
				api.Claim{Namespace: g.Namespace, Key: key, Fingerprint: e.fingerprint, TTL: ttl, Attempt: attempt, Note: entryNote},
				api.Release{Namespace: g.Namespace, Key: key, Attempt: attempt})
		}
		results, err := g.store.Batch(context.WithoutCancel(ctx), ops...)
		if err != nil {
			return last, err
		}
		for _, result := range results {
			if result.Err != nil {
				return last, result.Err
			}
		}
		released := results[len(results)-1]
		last = released.Record
		if released.Outcome != api.OK {
			return last, fmt.Errorf("the store answered %s to a write of the outbox", released.Outcome)
		}
	}
	return last, nil
}

// entriesOf returns the entries of the calls that have this identity.
func (g *Guard) entriesOf(ctx context.Context, call string) ([]entry, error) {
	var all []entry
	err := g.list(ctx, api.List{Prefix: outboxPrefix + call + "/"}, func(page []api.Record) error {
		all = append(all, entriesIn(page)...)
		return nil
	})
	return all, err
}

// entriesIn returns the live entries among page. It skips those that were removed and have not yet
// expired.
func entriesIn(page []api.Record) (entries []entry) {
	for _, r := range page {
		if parts := strings.SplitN(strings.TrimPrefix(r.Key, outboxPrefix), "/", 3); len(parts) == 3 && r.TTL == api.MaxTTL {
			entries = append(entries, entry{parts[0], parts[1], parts[2], r.Fingerprint, r.Token})
		}
	}
	return entries
}

// list calls use with each page of the records in the guard's namespace that match filters.
func (g *Guard) list(ctx context.Context, filters api.List, use func([]api.Record) error) error {
	filters.Namespace = g.Namespace
	_, err := listing.EachPage(ctx, g.store, filters, func(page api.Page) error { return use(page.Records) })
	return err
}

var errStaleEntry = errors.New("the entry's call did not run, or has expired")

// recordOf returns the record of e's call. If that call did not run or has expired, it removes e
// and returns errStaleEntry. That is safe even while the key is being claimed again, because the
// new run's entry has another name.
func (g *Guard) recordOf(ctx context.Context, e entry) (api.Record, error) {
	answer, err := g.store.Lookup(ctx, api.Lookup{Namespace: g.Namespace, Key: e.key})
	if err != nil {
		return api.Record{}, err
	}
	r := answer.Record
	mayHaveRun := r.State == api.StatePending || r.State == api.StateInDoubt || r.State == api.StateCommitted
	if r.Fingerprint != e.fingerprint || !mayHaveRun {
		g.removeEntries(ctx, e)
		return r, errStaleEntry
	}
	return r, nil
}

// sweep removes the entries of calls that expired without being repeated. It runs at most once in
// each sweepInterval.
func (g *Guard) sweep(ctx context.Context) {
	now, due := int64(time.Since(g.started)), g.nextSweep.Load()
	if now < due || !g.nextSweep.CompareAndSwap(due, now+int64(sweepInterval)) {
		return
	}
	ctx, cancel := context.WithTimeout(tracing.Quiet(ctx), api.DefaultTimeout)
	defer cancel()
	// Whatever a failure leaves is found by the next sweep.
	_ = g.list(ctx, api.List{Prefix: outboxPrefix, OlderThan: g.TTL}, func(page []api.Record) error {
		for _, e := range entriesIn(page) {
			if _, err := g.recordOf(ctx, e); err != nil && !errors.Is(err, errStaleEntry) {
				return err
			}
		}
		return nil
	})
}
