package mcpguard

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard"
)

// firstReleaseNote is how the notes of the first release start: "pay {".
var firstReleaseNote = regexp.MustCompile(`^[^\s,]+ \{`)

// adoptOpenCalls enters in the outbox the calls that the first release left open.
// That release had no outbox, and its records in doubt never expire. Once this has
// succeeded it does nothing.
func (g *Guard) adoptOpenCalls(ctx context.Context) error {
	if g.adopted.Load() {
		return nil
	}
	for _, state := range []api.State{api.StatePending, api.StateInDoubt} {
		err := g.list(ctx, api.List{State: state}, func(page []api.Record) error {
			var entries []entry
			for _, r := range page {
				if r.Step == "" && firstReleaseNote.MatchString(r.Note) { // A step holds up a fresh key by itself.
					scope := strings.TrimSuffix(r.Key, guard.CallersKey(r.Key))
					entries = append(entries, entry{call: identityOf(scope, r.Fingerprint), run: strconv.FormatInt(r.CreatedAt.UnixMicro(), 10), key: r.Key, fingerprint: r.Fingerprint})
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
