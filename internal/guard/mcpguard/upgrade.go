package mcpguard

import (
	"context"
	"regexp"
	"strconv"

	"github.com/onceward/onceward/api"
)

// firstReleaseNote matches the notes that the first release wrote, which start like "pay {".
var firstReleaseNote = regexp.MustCompile(`^[^\s,]+ \{`)

// adoptOpenCalls writes outbox entries for the calls that the first release left pending or in
// doubt. That release had no outbox, and a record in doubt never expires, so without an entry a
// fresh key could repeat such a call at any time. After it has succeeded once, it does nothing.
func (g *Guard) adoptOpenCalls(ctx context.Context) error {
	if g.adopted.Load() {
		return nil
	}
	for _, state := range []api.State{api.StatePending, api.StateInDoubt} {
		err := g.list(ctx, api.List{State: state}, func(page []api.Record) error {
			var entries []entry
			for _, r := range page {
				// A call with a step needs no entry, because the step already stops a fresh key. One with no
				// note has been redacted, so it may be of either release.
				if r.Step == "" && (r.Note == "" || firstReleaseNote.MatchString(r.Note)) {
					entries = append(entries, entry{call: identityOf(scopeOf(r), r.Fingerprint), run: strconv.FormatInt(r.CreatedAt.UnixMicro(), 10), key: r.Key, fingerprint: r.Fingerprint})
				}
			}
			_, err := g.putEntries(ctx, entries...)
			return err
		})
		if err != nil {
			return err
		}
	}
	g.adopted.Store(true)
	return nil
}
