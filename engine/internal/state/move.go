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

// admitWrite lets a closed namespace only finish the records that are open, and erase.
func (ms *moves) admitWrite(w *write) *api.Error {
	namespace := w.Facts.Record.Namespace
	_, redacts := w.op.(api.Redact)
	if ms.of(namespace).Stage != StoredMove_CLOSED || redacts || w.Facts.Record.Open() && w.Effect != rules.Grant {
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

// after returns the namespace's move as the task leaves it, or why the task must be refused.
func (m *meta) after(t *wire.Task) (*StoredMove, *api.Error) {
	move := m.moves.of(t.Namespace)
	serving, closed := move.Stage == StoredMove_SERVING, move.Stage == StoredMove_CLOSED
	switch {
	case t.Kind == wire.Task_BEGIN_PURGE && move.underWay():
		return refuseTask(t, "is being moved, and a purge would let its keys run again in the new store; finish the move, or call it off")
	case t.Kind == wire.Task_BEGIN_PURGE, t.Kind == wire.Task_OPEN && serving, t.Kind == wire.Task_CLOSE && closed,
		t.Kind == wire.Task_HAND_OVER && t.Proof == move.Ticket:
		return move, nil

	case move.Namespace == "" && len(m.moves.list) == maxMoves:
		return nil, fault.New(api.TooLarge, "namespace: this store keeps track of %d moved namespaces, which is the limit", maxMoves)
	case t.Kind == wire.Task_CLOSE && serving:
		return &StoredMove{Stage: StoredMove_CLOSED, Owner: t.Store, Revision: m.Index}, nil
	case t.Kind == wire.Task_OPEN && t.TakeFrom == move.Owner:
		return servedHere, nil
	case t.TakeFrom != "":
		return refuseTask(t, "belongs to the store %s, and not to the one in take_from", move.Owner)
	case serving:
		return refuseTask(t, "is not closed in this store; close it, and then make the backup")

	case move.Stage == StoredMove_ELSEWHERE:
		return refuseTask(t, "belongs to the store %s, and this one has no say in it", move.Owner)
	case !closed && t.Kind == wire.Task_OPEN && t.Proof == receiptFor(move.ticketFor(t.Store)):
		return servedHere, nil
	case !closed:
		return refuseTask(t, "is arriving here, and opens only with the receipt that the store %s gives for this store's ticket", move.Owner)
	}
	return m.afterClosed(t, move)
}

// afterClosed is [meta.after] for the two ways on from a closed namespace.
func (m *meta) afterClosed(t *wire.Task, move *StoredMove) (*StoredMove, *api.Error) {
	switch {
	case move.Owner != t.Store:
		return refuseTask(t, "was closed by the store %s, of which this is a restored copy, and may have been handed over since; "+
			"if you know that it was not, open it with that id as take_from", move.Owner)
	case t.Kind == wire.Task_OPEN && t.Proof == "":
		return servedHere, nil
	case t.Kind == wire.Task_OPEN:
		return refuseTask(t, "is leaving this store, and a receipt is for the new one")
	case m.Paused: // The new store would not be, and yet would lack the same keys.
		return refuseTask(t, "may lack keys, because this store is paused after a restore; call the move off, mark them, and resume it first")
	}
	if to, _, _ := strings.Cut(t.Proof, "."); t.Proof == move.ticketFor(to) {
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
	next, refusal := b.after(task)
	if refusal != nil || next == before {
		return
	}
	// A receipt proves that the copy lacks nothing. The pause is then needless, unless it is there for
	// another namespace.
	if task.Kind == wire.Task_OPEN && task.Proof != "" && !slices.ContainsFunc(b.moves.list, (*StoredMove).here) {
		b.Paused = false
	}
	b.moves.set(task.Namespace, next)
	event.Op, event.Note = api.EventMove, "stage="+string(stages[next.Stage])
	switch {
	case task.TakeFrom != "":
		event.Note += " take_from=" + task.TakeFrom
	case next.Stage == StoredMove_ELSEWHERE:
		event.Note += " owner=" + next.Owner
	}
	b.tell(row, event)
}

// Judge returns where the task's namespace stands, or why the task would now be refused. It changes
// nothing. The task is a step of a move, or the beginning of a purge.
func (m *Machine) Judge(task *wire.Task) (api.Moved, error) {
	at := m.publishedMeta()
	if _, refusal := at.after(task); refusal != nil {
		return api.Moved{}, refusal
	}
	move := at.moves.of(task.Namespace)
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
