package api

import "context"

// Stage says how far a store serves a namespace. Only a [Move] changes it.
type Stage string

// The stages of a namespace. Of all the stores that a move involves, at most one has it serving.
const (
	StageServing   Stage = "serving"
	StageClosed    Stage = "closed"    // Holders may finish and replays work, but other writes get [OverLimit].
	StageArriving  Stage = "arriving"  // It was restored here, and every operation is [Forbidden] until it is opened.
	StageElsewhere Stage = "elsewhere" // It belongs to another store, so every operation is [Forbidden].
)

// MoveAction is one step of a [Move].
type MoveAction string

// The steps of a move, in order. After the first, back up the old store, and restore the namespace
// with engine.RestoreWith.
const (
	MoveClose    MoveAction = "close"     // Tell the old store to grant nothing more.
	MoveTicket   MoveAction = "ticket"    // Ask the new store for a ticket, which names it and its copy of the records.
	MoveHandOver MoveAction = "hand_over" // Give the old store the ticket. It gives up the namespace for good, and returns a receipt.
	MoveOpen     MoveAction = "open"      // Give the new store the receipt. With none, on the old store, this calls the move off.
)

// MoveDisown is for a move that has gone wrong. It tells a store, in which the namespace is closed or
// arriving, that another store has it. No receipt is given, so this lets no store grant anything.
const MoveDisown MoveAction = "disown"

const maxProofBytes = 256

// Move is one step in moving a namespace to a store of its own.
type Move struct {
	Namespace string     `json:"namespace"`
	Action    MoveAction `json:"action"`
	Ticket    string     `json:"ticket,omitempty"`  // for MoveHandOver
	Receipt   string     `json:"receipt,omitempty"` // for MoveOpen
	Owner     string     `json:"owner,omitempty"`   // for MoveDisown: the id of the store that has the namespace

	// TakeFrom makes MoveOpen do without the consent of the namespace's owner, whose id it must be. It is
	// for when that store is lost for good. Any key that has run there and is not marked here can run again,
	// so the store pauses, as after a restore, unless no move has ever named the namespace in it.
	TakeFrom string `json:"take_from,omitempty"`
}

func (m Move) prepareRequest() (Request, *Error) {
	var v validator
	v.givenNamespace(m.Namespace)
	v.require(m.Action == MoveClose || m.Action == MoveTicket || m.Action == MoveHandOver || m.Action == MoveOpen || m.Action == MoveDisown,
		"action: must be close, ticket, hand_over, open or disown")
	v.name("ticket", m.Ticket, maxProofBytes)
	v.name("receipt", m.Receipt, maxProofBytes)
	v.name("take_from", m.TakeFrom, maxProofBytes)
	v.name("owner", m.Owner, maxProofBytes)
	v.require((m.Owner != "") == (m.Action == MoveDisown), "owner: disown needs one, and no other action takes one")
	v.require((m.Ticket != "") == (m.Action == MoveHandOver), "ticket: hand_over needs one, and no other action takes one")
	v.require(m.Action == MoveOpen || m.Receipt+m.TakeFrom == "", "receipt, take_from: only open takes these")
	v.require(m.Receipt == "" || m.TakeFrom == "", "receipt, take_from: give at most one of them")
	return m, v.err
}

// Moved is where a namespace stands after a step of a [Move].
type Moved struct {
	Namespace string `json:"namespace"`
	Stage     Stage  `json:"stage"`
	Owner     string `json:"owner,omitempty"`   // as in [Namespace]
	Ticket    string `json:"ticket,omitempty"`  // after MoveTicket
	Receipt   string `json:"receipt,omitempty"` // after MoveHandOver
}

// Move takes one step of a move. Each is safe to repeat. One that is out of order, or is sent to the
// wrong store, fails with [Invalid]. So does a ticket for a copy that lacks any later change.
func (a *Admin) Move(ctx context.Context, m Move) (Moved, error) {
	return request[Moved](ctx, a.store, m)
}
