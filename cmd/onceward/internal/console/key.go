package console

import (
	"net/http"
	"time"

	"github.com/onceward/onceward/api"
)

type key struct {
	api.Record
	Now     time.Time
	Kin     kin
	Events  []event
	More    string  // the cursor of later events
	Replay  *replay // It is set if the key is committed.
	Visible bool    // The operator has asked to see the result.
}

type event struct {
	api.Event
	Words string
}

var eventWords = map[api.EventOp]string{
	api.EventClaim:     "Claimed",
	api.EventMark:      "Marked as done",
	api.EventCommit:    "Committed",
	api.EventRenew:     "Lease renewed",
	api.EventAbandon:   "Left in doubt by its holder",
	api.EventRelease:   "Released",
	api.EventSeal:      "Sealed",
	api.EventReopen:    "Reopened",
	api.EventRedact:    "Redacted",
	api.EventDoubt:     "Fell into doubt when its lease ended",
	api.EventTakeover:  "Taken over, to run it again",
	api.EventReconcile: "Taken over, to settle it",
	api.EventFenced:    "A late commit was refused, so look for a second effect",
	api.EventPurge:     "Its namespace was purged",
}

func (c *console) key(r *http.Request, _ *snapshot) (any, error) {
	ctx, namespace, name := r.Context(), r.Form.Get("namespace"), r.Form.Get("key")
	answer, err := c.store.Lookup(ctx, api.Lookup{Namespace: namespace, Key: name})
	if err != nil {
		return nil, err
	}
	k := key{Record: answer.Record, Now: answer.Now, Visible: r.Form.Has("result")}
	if k.State == api.StateCommitted {
		k.Replay = replayOf(k.Record)
	}
	if k.Kin, err = c.kinOf(ctx, k.Record); err != nil {
		return nil, err
	}
	history, err := c.store.History(ctx, api.History{Namespace: namespace, Key: name, After: r.Form.Get("after")})
	for i, e := range history.Events {
		if i > 0 && e.Note == history.Events[i-1].Note {
			e.Note = "" // The timeline shows a note where it changes.
		}
		words, known := eventWords[e.Op]
		if !known {
			words = string(e.Op)
		}
		k.Events = append(k.Events, event{e, words})
	}
	k.More = history.Next
	return k, err
}
