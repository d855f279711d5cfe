package api

import (
	"context"
	"time"
)

// EventOp says what an [Event] records. Later releases may add more.
type EventOp string

// An event has the name of its operation, unless one of the more exact names applies.
const (
	EventClaim   EventOp = "claim"
	EventMark    EventOp = "mark"
	EventCommit  EventOp = "commit"
	EventRenew   EventOp = "renew"
	EventAbandon EventOp = "abandon"
	EventRelease EventOp = "release"
	EventSeal    EventOp = "seal"
	EventReopen  EventOp = "reopen"
	EventRedact  EventOp = "redact"

	EventDoubt     EventOp = "doubt"     // the lease ended; this has no actor
	EventTakeover  EventOp = "takeover"  // a claim of a key in doubt, which may run the effect again
	EventReconcile EventOp = "reconcile" // a takeover that promised only to ask what happened
	EventFenced    EventOp = "fenced"    // a commit that was refused as stale, with its own token, note and digest

	// These concern a whole namespace, and have no key.
	EventPurge  EventOp = "purge"
	EventPolicy EventOp = "policy" // its note says what was set
	EventMove   EventOp = "move"   // its note has the new [Stage]
)

// Event is one thing that happened to a key or to a namespace.
type Event struct {
	// Cursor is the event's place in the log, for [Events.After]. It is empty in an event of a
	// [History] that the store has read from the record itself.
	Cursor string `json:"cursor,omitempty"`

	Time      time.Time `json:"time"` // by the store's clock
	Namespace string    `json:"namespace"`
	Key       string    `json:"key,omitempty"`
	Step      string    `json:"step,omitempty"`
	Op        EventOp   `json:"op"`

	// State, Token and Note are the record's after the event.
	State State  `json:"state,omitempty"`
	Token Token  `json:"token,omitempty"`
	Actor string `json:"actor,omitempty"` // the access token's name, or the local user
	Note  string `json:"note,omitempty"`

	Digest   string `json:"digest,omitempty"`   // the SHA-256 of the result, in hexadecimal
	Redacted bool   `json:"redacted,omitempty"` // its note or its digest has been erased
}

// EventPage is a run of events, oldest first.
type EventPage struct {
	Events []Event `json:"events"`

	// Next is the After of the next request. The last page of a [History] has none. A page of [Events]
	// always has one, since more may happen, and is the last for now if it is not full.
	Next string `json:"next,omitempty"`
}

// History asks what has happened to one key.
type History struct {
	Namespace string `json:"namespace,omitempty"` // the default is DefaultNamespace
	Key       string `json:"key"`
	After     string `json:"after,omitempty"` // the previous page's Next
	Limit     int    `json:"limit,omitempty"` // of kept events; the default is MaxListLimit
}

func (h History) prepareRequest() (Request, *Error) {
	var v validator
	v.namespace(&h.Namespace)
	v.key(h.Key)
	v.pageLimit(&h.Limit, MaxListLimit)
	return h, v.err
}

// History returns the events of a key. Those that are out of the ordinary are kept after the record
// has expired; see [Policy.KeepHistory]. An ordinary claim and commit are known while the record lives.
func (s *Store) History(ctx context.Context, h History) (EventPage, error) {
	return request[EventPage](ctx, s, h)
}

// Events asks for the events that the store keeps, in the order of the log.
type Events struct {
	Namespace string `json:"namespace,omitempty"` // the default is all of them
	After     string `json:"after,omitempty"`     // an event's Cursor or a page's Next; the default is the oldest that is kept
	Limit     int    `json:"limit,omitempty"`     // the default is MaxListLimit
}

func (e Events) prepareRequest() (Request, *Error) {
	var v validator
	v.name("namespace", e.Namespace, MaxNamespaceBytes)
	v.pageLimit(&e.Limit, MaxListLimit)
	return e, v.err
}

// Events returns the next page of events. A reader that always passes the last cursor on gets each
// event once, from any node. If events after the cursor are no longer kept, the error is [Trimmed].
func (s *Store) Events(ctx context.Context, e Events) (EventPage, error) {
	return request[EventPage](ctx, s, e)
}
