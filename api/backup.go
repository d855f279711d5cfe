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

// backupStallTimeout is how long a backup that has begun may go without producing data, unless the
// store's timeout is longer.
const backupStallTimeout = 30 * time.Second

// backupMaker is a [Backend] that can write a backup. It may close w with an error, to interrupt a
// write that is blocked.
type backupMaker interface {
	Backup(ctx context.Context, w *io.PipeWriter) error
}

// Backup writes the whole store to w, as it was at one moment after the call began. Other calls go
// on meanwhile. It needs a quorum to begin, and uses a few megabytes of memory at most. The stream
// is verified as it is written; after an error, discard it. Package engine restores a backup.
//
// The store's timeout applies only until the backup begins. After that, it runs for as long as it
// makes progress.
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

	cause, known := errors.AsType[*Error](err)
	switch {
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
	timeout time.Duration
	giveUp  context.CancelCauseFunc
}

func (r *watchedReader) Read(p []byte) (int, error) {
	defer time.AfterFunc(r.timeout, func() { r.giveUp(errStalled) }).Stop()
	r.timeout = max(r.timeout, backupStallTimeout)
	return r.Reader.Read(p)
}
