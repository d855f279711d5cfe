package workload

import (
	"context"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/proto/listing"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

const (
	// ratePerTeam is a little under what a team asks of the second namespace, so that its limit refuses some.
	ratePerTeam = 60

	followedPage  = 25 // small, so that many pages are full
	operatorPause = 4 * time.Second
	purged        = "purged" // a namespace that no caller uses
)

// follow reads the events as an auditor would, from whichever node answers, through every fault.
func (w *Workload) follow(ctx context.Context) {
	query := api.Events{Limit: followedPage}
	for backoff.Sleep(ctx, 200*time.Millisecond) {
		w.cluster.AwaitActive()
		_ = listing.EachEvent(ctx, w.unrecorded, &query, false, func(page api.EventPage) error {
			w.followed = history.AppendEvents(w.followed, page)
			return nil
		})
	}
}

// readEvents reads all the events once more, for the check to compare. It retries until ctx ends.
func (w *Workload) readEvents(ctx context.Context) {
	var query api.Events
	for done := false; !done && ctx.Err() == nil; {
		done = listing.EachEvent(ctx, w.unrecorded, &query, false, func(page api.EventPage) error {
			w.events = history.AppendEvents(w.events, page)
			return nil
		}) == nil
	}
}

// operate sets the policies, and then purges a namespace and scrubs again and again. Only the replicas'
// hashes check a purge, but the callers must notice nothing of either.
func (w *Workload) operate(ctx context.Context, teams int) {
	admin, forGood := w.unrecorded.Admin(), new(api.MaxTTL) // A run's idle days may add up to more than the default.
	for _, policy := range []api.SetPolicy{
		{Namespace: namespaces[0], KeepHistory: forGood},
		{Namespace: namespaces[1], KeepHistory: forGood, History: api.HistoryAll, Rate: new(int64(ratePerTeam * teams))},
		{Namespace: purged, KeepHistory: forGood},
	} {
		for _, err := admin.SetPolicy(ctx, policy); err != nil && backoff.Sleep(ctx, longestRest); {
			_, err = admin.SetPolicy(ctx, policy)
		}
	}
	for backoff.Sleep(ctx, operatorPause) {
		w.cluster.AwaitActive()
		_, _ = w.unrecorded.Batch(ctx,
			api.Mark{Namespace: purged, Key: "marked", Step: "s", Result: []byte("r")}, api.Claim{Namespace: purged, Key: "held", Note: "n"})
		for done, err := admin.Purge(ctx, api.Purge{Namespace: purged}); err == nil && done.Next != ""; {
			done, err = admin.Purge(ctx, api.Purge{Namespace: purged, Cursor: done.Next})
		}
		_, _ = w.unrecorded.Scrub(ctx, api.Scrub{})
	}
}
