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
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A model that sees a timeout often calls again under a fresh key. The outbox is
// how the guard knows that such a call is a retry. It has an entry for each call
// whose answer the client has not had yet. The entry is written before the tool
// runs and removed after the answer has been delivered, so a crash at any point
// leaves it in place.
//
// An entry only names the key of its call. That key's record says whether the call
// is running, in doubt or done, and it is the only record that an operator settles.
//
// The store cannot delete a record, and a committed one cannot change. So an entry
// is a released record, which is never in doubt and can be written again. It has
// the longest TTL, since a call in doubt never expires, and it is removed by
// writing it with the shortest.

const (
	// reservedPrefix starts the keys of the guard's own records. A model may not use it.
	reservedPrefix = "onceward/"

	// An entry's key is outboxPrefix, then "<call>/<run>/<key>".
	outboxPrefix = reservedPrefix + "outbox/"

	entryNote = "the MCP client has not had the answer to the call whose key ends this one; there is nothing to settle here"

	// sweepInterval is how often a guard looks for entries that have outlived their call.
	sweepInterval = time.Hour
)

// entry says that the client has not had the answer that is, or will be, under key.
type entry struct {
	call        string // is the same for identical calls; see [identityOf]
	run         string // names one run of the tool, whose answer several keys may hold
	key         string // as it is stored
	fingerprint string // of key's record

	// token puts the entries in the order in which they were written.
	token api.Token
}

func (e entry) storeKey() string { return outboxPrefix + e.call + "/" + e.run + "/" + e.key }

// runName names a run by its grant. The name tells which key ran, so that its entry
// can be told from those of the copies.
func runName(grant once.Grant) string { return fmt.Sprint(grant.Token, keyTag(grant.Key)) }

func keyTag(key string) string {
	digest := fingerprint.Bytes([]byte(key))
	return fmt.Sprintf("-%x", digest[:8])
}

func (e entry) isOriginal() bool { return strings.HasSuffix(e.run, keyTag(e.key)) }

// identityOf returns what identical calls have in common: their scope, their tool
// and the meaning of their arguments.
func identityOf(scopePrefix, request string) string {
	return fingerprint.Bytes([]byte(scopePrefix + request)).String()
}

// putEntries writes entries, and returns the record of the last.
func (g *Guard) putEntries(ctx context.Context, entries ...entry) (api.Record, error) {
	return g.writeEntries(ctx, api.MaxTTL, entries)
}

// removeEntries only logs a failure. An entry that stays behind can cause a replay
// of an answer that the client has had, but never a second run.
func (g *Guard) removeEntries(ctx context.Context, entries ...entry) {
	if _, err := g.writeEntries(ctx, api.MinDuration, entries); err != nil {
		g.Logger.Warn("onceward: cannot record that an answer was delivered", "namespace", g.Namespace, "error", err)
	}
}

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

// entriesIn leaves out the entries that have been removed and are about to expire.
func entriesIn(page []api.Record) (entries []entry) {
	for _, r := range page {
		if parts := strings.SplitN(strings.TrimPrefix(r.Key, outboxPrefix), "/", 3); len(parts) == 3 && r.TTL == api.MaxTTL {
			entries = append(entries, entry{parts[0], parts[1], parts[2], r.Fingerprint, r.Token})
		}
	}
	return entries
}

// list gives use each page of the guard's records that the filters select.
func (g *Guard) list(ctx context.Context, filters api.List, use func([]api.Record) error) error {
	filters.Namespace, filters.Limit = g.Namespace, api.MaxListLimit
	for {
		page, err := g.store.List(ctx, filters)
		if err != nil {
			return err
		}
		err = use(page.Records)
		if err != nil || page.Next == "" {
			return err
		}
		filters.Cursor = page.Next
	}
}

var errStaleEntry = errors.New("the entry's call did not run, or has expired")

// recordOf returns the record of e's call. If that did not run or has expired, it
// removes e and returns errStaleEntry. This is safe even if the key is being claimed
// again, since the new run writes an entry under another name.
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

// sweep removes the entries of calls that nobody repeated before they expired. It
// does nothing if it has run within sweepInterval.
func (g *Guard) sweep(ctx context.Context) {
	now, due := int64(time.Since(g.started)), g.nextSweep.Load()
	if now < due || !g.nextSweep.CompareAndSwap(due, now+int64(sweepInterval)) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, api.DefaultTimeout)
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
