package history

import "github.com/onceward/onceward/api"

// Event is the part of an [api.Event] that a later redaction cannot change.
type Event struct {
	Cursor string `json:"cursor"`
	Name
	Op    api.EventOp `json:"op"`
	Token api.Token   `json:"token,omitzero"`
}

// AppendEvents appends the events of a page.
func AppendEvents(events []Event, page api.EventPage) []Event {
	for _, e := range page.Events {
		events = append(events, Event{e.Cursor, Name{e.Namespace, e.Key}, e.Op, e.Token})
	}
	return events
}
