package pipeline

import (
	"context"
	"io"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/proto/fault"
)

// How many scans of each kind run at once. Others wait their turn.
const (
	maxListing = 4
	maxHashing = 4
	maxBackups = 2
)

// List implements the method of [api.Backend].
func (p *Pipeline) List(ctx context.Context, list api.List) (api.Page, error) {
	if err := p.Tick(ctx); err != nil {
		return api.Page{}, fault.OfRead(err)
	}
	return scan(ctx, p, p.listing, func(context.Context) (api.Page, error) { return p.Machine.List(list) })
}

// Hash hashes the machine's own state, whether or not its log takes entries.
func (p *Pipeline) Hash(ctx context.Context, index uint64) (api.StateHash, error) {
	return scan(ctx, p, p.hashing, func(ctx context.Context) (api.StateHash, error) { return p.Machine.Hash(ctx, index) })
}

// Backup writes the first state of the machine whose index is at least the given one.
func (p *Pipeline) Backup(ctx context.Context, index uint64, head backup.Head, w *io.PipeWriter) error {
	_, err := scan(ctx, p, p.backingUp, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, p.Machine.Backup(ctx, index, head, w)
	})
	return err
}

// scan takes one of the slots, and runs read on a goroutine of its own, since a
// failed disk may never let it return.
func scan[T any](ctx context.Context, p *Pipeline, slots chan struct{}, read func(context.Context) (T, error)) (none T, _ error) {
	type reply struct {
		value T
		err   error
	}
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan reply, 1)
	for slot := slots; ; {
		select {
		case slot <- struct{}{}:
			slot = nil
			go func() {
				defer func() { <-slots }()
				value, err := read(reading)
				done <- reply{value, fault.OfRead(err)}
			}()
		case r := <-done:
			return r.value, r.err
		case <-ctx.Done():
			return none, fault.Ended(ctx, api.AppliedNo)
		case <-p.ctx.Done():
			return none, p.stopped()
		}
	}
}

// drain waits for the scans that hold slots, and lets no other start.
func drain(kinds ...chan struct{}) {
	for _, slots := range kinds {
		for range cap(slots) {
			slots <- struct{}{}
		}
	}
}
