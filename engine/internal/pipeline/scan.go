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

// List returns one page of records.
func (p *Pipeline) List(ctx context.Context, list api.List) (api.Page, error) {
	return readNow(ctx, p, func() (api.Page, error) { return p.Machine.List(list) })
}

// readNow logs the time before it calls read, so that a page shows what has expired or fallen into
// doubt by now.
func readNow[T any](ctx context.Context, p *Pipeline, read func() (T, error)) (none T, _ error) {
	if err := p.Tick(ctx); err != nil {
		return none, fault.OfRead(err)
	}
	return runInSlot(ctx, p, p.listing, func(context.Context) (T, error) { return read() })
}

// Hash returns a digest of this node's own state. It does not use the log, so it works on a
// follower too.
func (p *Pipeline) Hash(ctx context.Context, index uint64) (api.StateHash, error) {
	return runInSlot(ctx, p, p.hashing, func(ctx context.Context) (api.StateHash, error) { return p.Machine.Hash(ctx, index) })
}

// Backup writes the first state of the machine whose index is at least the given one.
func (p *Pipeline) Backup(ctx context.Context, index uint64, head backup.Head, w *io.PipeWriter) error {
	_, err := runInSlot(ctx, p, p.backingUp, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, p.Machine.Backup(ctx, index, head, w)
	})
	return err
}

// runInSlot waits for a free slot in the semaphore, and then calls read. It does so on another
// goroutine, because on a failed disk read may never return, and the caller must not wait with it.
func runInSlot[T any](ctx context.Context, p *Pipeline, slots chan struct{}, read func(context.Context) (T, error)) (none T, _ error) {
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

// drain takes every slot of each semaphore. It thus waits for the running calls, and lets no other
// start.
func drain(kinds ...chan struct{}) {
	for _, slots := range kinds {
		for range cap(slots) {
			slots <- struct{}{}
		}
	}
}
