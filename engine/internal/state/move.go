package state

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// A namespace moves between two stores that never talk to each other, by steps that an operator may
// repeat, reorder or send to the wrong store. Two things hold however that goes: at most one store
// serves the namespace, and the store that comes to serve it has every record that the last one had.
//
//	old store   SERVING ─close→ CLOSED ─────── hand over ──────→ ELSEWHERE
//	                              │ backup,      ↑ ticket          │ receipt
//	                              ↓ restore      │                 ↓
//	new store                   ARRIVING ────────┴─────────────── open → SERVING
//
// A closed namespace has a revision, which rises with every change. A ticket names the new store and
// the revision of its copy. The old store accepts only one ticket, and only for its own revision, and
// can then no longer call the move off. The receipt shows that it has done so. Both guard against
// mistakes, and are no secrets: every step needs the admin role.
//
// Two steps are for repairs. Disowning takes CLOSED or ARRIVING to ELSEWHERE with no receipt, which is
// always safe. Taking a namespace makes it SERVING with no receipt, on the operator's word alone.

// maxMoves bounds the list of moves, which is written with every Pebble batch.
const maxMoves = 1000

// moves is the part of the meta that says which namespaces the store serves.
type moves struct {
	// list is sorted by namespace. Readers share it, so it and its items are replaced and never changed.
	list []*StoredMove

	// origin is set in a store that was restored from some of the namespaces of another. It is the id of
	// that one, which still owns every namespace that is not in the list.
	origin string
}

var (
	servedHere = &StoredMove{Stage: StoredMove_SERVING}

	stages = map[StoredMove_Stage]api.Stage{
		StoredMove_SERVING: api.StageServing, StoredMove_CLOSED: api.StageClosed,
		StoredMove_ARRIVING: api.StageArriving, StoredMove_ELSEWHERE: api.StageElsewhere,
	}
)

func (ms *moves) search(namespace string) (int, bool) {
	return slices.BinarySearchFunc(ms.list, namespace, func(m *StoredMove, name string) int { return strings.Compare(m.Namespace, name) })
}

func (ms *moves) of(namespace string) *StoredMove {
	if i, found := ms.search(namespace); found {
		return ms.list[i]
	}
	if ms.origin != "" {
		return &StoredMove{Stage: StoredMove_ELSEWHERE, Owner: ms.origin}
	}
	return servedHere
}

func (ms *moves) set(namespace string, m *StoredMove) {
	i, found := ms.search(namespace)
	ms.list = slices.Clone(ms.list)
	if found {
		ms.list = slices.Delete(ms.list, i, i+1)
	}
	if m.Stage != StoredMove_SERVING || ms.origin != "" {
		// The strings may be slices of a whole entry.
		ms.list = slices.Insert(ms.list, i, &StoredMove{
			Namespace: strings.Clone(namespace), Stage: m.Stage, Owner: strings.Clone(m.Owner), Revision: m.Revision, Ticket: strings.Clone(m.Ticket),
		})
	}
}

// here reports whether this store's records of the namespace are the true ones.
func (m *StoredMove) here() bool {
	return m.Stage == StoredMove_SERVING || m.Stage == StoredMove_CLOSED
}

func (m *StoredMove) underWay() bool {
	return m.Stage == StoredMove_CLOSED || m.Stage == StoredMove_ARRIVING
}

// admitAny refuses every call on a namespace whose records here may be stale. It lets the probe of a
// quorum through, which names the default namespace and learns nothing of it.
func (ms *moves) admitAny(name rules.Name) *api.Error {
	switch m := ms.of(name.Namespace); {
	case m.here() || name.Key == relay.ReadyKey:
		return nil
	case m.Stage == StoredMove_ARRIVING:
		return fault.New(api.Forbidden, "arriving: the namespace %q is being moved here from the store %s, and has not been opened yet", name.Namespace, m.Owner)
	default:
		return fault.New(api.Forbidden, "elsewhere: the namespace %q belongs to the store %s; send its calls there", name.Namespace, m.Owner)
	}
}

// admitWrite lets a closed namespace only erase, and finish the records and the markers that it has.
func (ms *moves) admitWrite(w *write) *api.Error {
	namespace := w.Facts.Record.Namespace
	_, redacts := w.op.(api.Redact)
	finishes := w.Facts.Record.Open() && w.Effect != rules.Grant || w.marker && w.Facts.Record.State == api.StateReleased
	if ms.of(namespace).Stage != StoredMove_CLOSED || redacts || finishes {
		return nil
	}
	return fault.New(api.OverLimit, "closed: the namespace %q is being moved to another store, so it grants nothing here", namespace)
}

// revise notes that the namespace has changed, so that no earlier copy of it can take its place.
func (b *buffer) revise(namespace string) {
	if m := b.moves.of(namespace); m.Stage == StoredMove_CLOSED {
		b.moves.set(namespace, &StoredMove{Stage: m.Stage, Owner: m.Owner, Revision: b.Index})
	}
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// ticketFor returns the ticket of the store to, if its copy is of this revision. A mistyped id makes
// the digest wrong, so the namespace cannot be handed to a store that does not exist.
func (m *StoredMove) ticketFor(to string) string {
	return to + "." + digestOf(m.Namespace, m.Owner, string(appendID(nil, m.Revision)), to)
}

func receiptFor(ticket string) string { return digestOf("receipt", ticket) }

// after returns a namespace's move as the task leaves it, or why the task must be refused.
func (m *meta) after(move *StoredMove, t *wire.Task) (*StoredMove, *api.Error) {
	next, refusal := move.after(t, m.Position)
	if refusal == nil && next != move && move.Namespace == "" && len(m.moves.list) == maxMoves {
		return nil, fault.New(api.TooLarge, "namespace: this store keeps track of %d moved namespaces, which is the limit", maxMoves)
	}
	return next, refusal
}

// after returns m itself if the task changes nothing, as when a step is repeated.
func (m *StoredMove) after(t *wire.Task, at Position) (*StoredMove, *api.Error) {
	switch {
	case t.Kind == wire.Task_BEGIN_PURGE && m.underWay():
		return refuseTask(t, "is being moved, and a purge would let its keys run again in the new store; "+
			"finish the move, call it off, or disown a copy that is not needed")
	case t.Kind == wire.Task_BEGIN_PURGE:
		return m, nil
	case m.Stage == StoredMove_SERVING:
		return m.afterServing(t, at)
	case t.Kind == wire.Task_OPEN && t.Owner == m.Owner:
		return servedHere, nil
	case t.Kind == wire.Task_OPEN && t.Owner != "":
		return refuseTask(t, "belongs to the store %s, and not to the one in take_from", m.Owner)
	case m.Stage == StoredMove_ELSEWHERE:
		return m.afterElsewhere(t)
	case t.Kind == wire.Task_DISOWN && t.Owner == t.Store:
		return refuseTask(t, "cannot be left to this store itself; give the id of the other one")
	case t.Kind == wire.Task_DISOWN:
		return &StoredMove{Stage: StoredMove_ELSEWHERE, Owner: t.Owner}, nil
	case m.Stage == StoredMove_ARRIVING:
		return m.afterArriving(t)
	}
	return m.afterClosed(t, at)
}

func (m *StoredMove) afterServing(t *wire.Task, at Position) (*StoredMove, *api.Error) {
	switch {
	case t.Kind == wire.Task_CLOSE:
		return &StoredMove{Stage: StoredMove_CLOSED, Owner: t.Store, Revision: at.Index}, nil
	case t.Kind != wire.Task_OPEN:
		return refuseTask(t, "is not closed in this store; close it first")
	case t.Proof != "" && t.Proof != receiptFor(m.Ticket):
		return refuseTask(t, "did not arrive in this store with that receipt, so send none of its calls here; "+
			"check that the store was started on the restored directory")
	}
	return m, nil
}

func (m *StoredMove) afterElsewhere(t *wire.Task) (*StoredMove, *api.Error) {
	if t.Kind == wire.Task_HAND_OVER && t.Proof == m.Ticket || t.Kind == wire.Task_DISOWN && t.Owner == m.Owner {
		return m, nil
	}
	return refuseTask(t, "belongs to the store %s, and this one has no say in it", m.Owner)
}

func (m *StoredMove) afterArriving(t *wire.Task) (*StoredMove, *api.Error) {
	if ticket := m.ticketFor(t.Store); t.Kind == wire.Task_OPEN && t.Proof == receiptFor(ticket) {
		return &StoredMove{Stage: StoredMove_SERVING, Ticket: ticket}, nil
	}
	return refuseTask(t, "is arriving here, and opens only with the receipt that the store %s gives for this store's ticket", m.Owner)
}

func (m *StoredMove) afterClosed(t *wire.Task, at Position) (*StoredMove, *api.Error) {
	switch {
	case t.Kind == wire.Task_CLOSE:
		return m, nil
	case m.Owner != t.Store:
		return refuseTask(t, "was closed by the store %s, of which this is a restored copy, and may have been handed over since; "+
			"if it was, disown it, and if you know that it was not, open it with that id as take_from", m.Owner)
	case t.Kind == wire.Task_OPEN && t.Proof == "":
		return servedHere, nil
	case t.Kind == wire.Task_OPEN:
		return refuseTask(t, "is leaving this store, and a receipt is for the new one")
	case at.Paused: // The new store would not be, and yet would lack the same keys.
		return refuseTask(t, "may lack keys, because this store is paused after a restore; call the move off, mark them, and resume it first")
	}
	if to, _, _ := strings.Cut(t.Proof, "."); t.Proof == m.ticketFor(to) {
		return &StoredMove{Stage: StoredMove_ELSEWHERE, Owner: to, Ticket: t.Proof}, nil
	}
	return refuseTask(t, "does not match that ticket; unless the ticket is mistyped or for another namespace, "+
		"the namespace has changed since the backup, so make a new one and restore that")
}

func refuseTask(t *wire.Task, format string, args ...any) (*StoredMove, *api.Error) {
	return nil, fault.Invalid("namespace: %q "+format, append([]any{t.Namespace}, args...)...)
}

// move applies a step of a move. A step that is refused changes nothing, and the leader finds out why.
func (b *buffer) move(row *StoredNamespace, task *wire.Task, event rules.Event) {
	before := b.moves.of(task.Namespace)
	next, refusal := b.after(before, task)
	if refusal != nil || next == before {
		return
	}
	event.Op, event.Note = api.EventMove, "stage="+string(stages[next.Stage])
	switch {
	case next.Stage == StoredMove_ELSEWHERE:
		event.Note += " owner=" + next.Owner
	case task.Owner != "":
		event.Note += " take_from=" + task.Owner
		// The records here may be stale, and keys can be marked only once the namespace is served.
		if before.Namespace != "" {
			b.Paused, b.restoredAt = true, b.Clock
		}
	case task.Proof != "" && !slices.ContainsFunc(b.moves.list, (*StoredMove).here):
		// A receipt proves that the copy lacks nothing, and no other namespace needs the restore's pause.
		b.Paused = false
	}
	b.moves.set(task.Namespace, next)
	b.tell(row, event)
}

// Judge returns where the task's namespace stands, or why the task would now be refused. It changes
// nothing. The task is a step of a move, or the beginning of a purge.
func (m *Machine) Judge(task *wire.Task) (api.Moved, error) {
	at := m.publishedMeta()
	move := at.moves.of(task.Namespace)
	if _, refusal := at.after(move, task); refusal != nil {
		return api.Moved{}, refusal
	}
	moved := api.Moved{Namespace: task.Namespace, Stage: stages[move.Stage], Owner: move.Owner}
	if task.Kind == wire.Task_HAND_OVER && move.Ticket != "" {
		moved.Receipt = receiptFor(move.Ticket)
	}
	return moved, nil
}

// Ticket returns the ticket for a namespace that is arriving in this store, which has the given id.
func (m *Machine) Ticket(namespace, store string) (api.Moved, error) {
	at := m.publishedMeta()
	move := at.moves.of(namespace)
	if move.Stage != StoredMove_ARRIVING {
		return api.Moved{}, fault.Invalid("namespace: %q has the stage %s here; only a store that it was restored into by name has a ticket, until it is opened",
			namespace, stages[move.Stage])
	}
	return api.Moved{Namespace: namespace, Stage: api.StageArriving, Owner: move.Owner, Ticket: move.ticketFor(store)}, nil
}

// Serves returns the error that every operation on the name now gets, if there is one.
func (m *Machine) Serves(name rules.Name) error {
	at := m.publishedMeta()
	if refusal := at.moves.admitAny(name); refusal != nil {
		return refusal
	}
	return nil
}

func (m *Machine) publishedMeta() meta {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.published.meta
}
