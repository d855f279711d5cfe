package pipeline

import (
	"cmp"
	"context"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

var moveTasks = map[api.MoveAction]wire.Task_Kind{
	api.MoveClose: wire.Task_CLOSE, api.MoveHandOver: wire.Task_HAND_OVER, api.MoveOpen: wire.Task_OPEN, api.MoveDisown: wire.Task_DISOWN,
}

func (p *Pipeline) move(ctx context.Context, r api.Move) (api.Moved, error) {
	if r.Action == api.MoveTicket {
		return readNow(ctx, p, func() (api.Moved, error) { return p.Machine.Ticket(r.Namespace, p.StoreID) })
	}
	moved, err := p.doIfAllowed(ctx, &wire.Task{
		Kind: moveTasks[r.Action], Namespace: r.Namespace, Store: p.StoreID, Proof: cmp.Or(r.Ticket, r.Receipt), Owner: cmp.Or(r.TakeFrom, r.Owner),
	})
	if err == nil {
		p.Logger.Warn("a step of a move", "namespace", r.Namespace, "action", r.Action, "stage", moved.Stage, "actor", p.actorOf(ctx))
	}
	return moved, err
}

// doIfAllowed logs a task that the stage of its namespace may forbid. A task has no result, so the
// machine is asked before and after. The first answer gives a refusal that has certainly had no effect.
// The second tells of a change that came in between, and is what the caller may rely on.
func (p *Pipeline) doIfAllowed(ctx context.Context, task *wire.Task) (api.Moved, error) {
	_, err := readNow(ctx, p, func() (api.Moved, error) { return p.Machine.Judge(task) })
	if err == nil {
		err = p.do(ctx, task)
	}
	if err != nil {
		return api.Moved{}, err
	}
	moved, err := p.Machine.Judge(task)
	if err != nil {
		return api.Moved{}, fault.With(err, api.AppliedUnknown)
	}
	return moved, nil
}
