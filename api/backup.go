package api

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/base/backup"
)

// backupPatience is how long a backup that has begun may give nothing, unless the
// store's timeout is longer.
const backupPatience = 30 * time.Second

// backupMaker is a [Backend] that can write a backup. It may close w with an error,
// to end a write that is held up.
type backupMaker interface {
	Backup(ctx context.Context, w *io.PipeWriter) error
}

// Backup writes the whole store to w, as of one moment after the call began, while
// other calls go on. It needs a quorum to begin, and holds a few megabytes at most.
// The stream is checked as it passes; after an error, discard what was written.
// Package engine restores it.
//
// The store's timeout applies to its beginning. After that it goes on for as long
// as it makes progress.
func (a *Admin) Backup(ctx context.Context, w io.Writer) (Summary, error) {
	maker, ok := a.store.backend.(backupMaker)
	if !ok {
		return Summary{}, refuse(Invalid, "this store's backend cannot make a backup")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stream, sink := io.Pipe()
	var making sync.WaitGroup
	making.Go(func() { sink.CloseWithError(maker.Backup(ctx, sink)) })
	head, end, err := backup.Verify(io.TeeReader(&watchedReader{stream, a.store.timeout, cancel}, w))
	stalled := errors.Is(context.Cause(ctx), errStalled)
	cancel(nil)
	_ = stream.Close()
	making.Wait()

	switch cause, known := errors.AsType[*Error](err); {
	case err == nil:
		return Summary{head.Cluster, head.Index, head.Now, end.Records}, nil
	case known && stalled:
		detail := strings.TrimSuffix(cause.Detail, ": "+context.Canceled.Error())
		return Summary{}, &Error{Code: cause.Code, Applied: AppliedNo, Detail: "the backup timed out: " + detail, Err: context.DeadlineExceeded}
	case known:
		return Summary{}, cause
	}
	return Summary{}, &Error{Code: Unavailable, Applied: AppliedNo, Detail: err.Error(), Err: err}
}

var errStalled = errors.New("stalled")

// watchedReader gives up on a read that takes too long.
type watchedReader struct {
	io.Reader
	patience time.Duration
	giveUp   context.CancelCauseFunc
}

func (r *watchedReader) Read(p []byte) (int, error) {
	defer time.AfterFunc(r.patience, func() { r.giveUp(errStalled) }).Stop()
	r.patience = max(r.patience, backupPatience)
	return r.Reader.Read(p)
}
