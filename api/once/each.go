package once

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"

	"github.com/onceward/onceward/api"
)

// The window of [DoEach] is how many messages it works on at once.
const (
	DefaultWindow = 16
	MaxWindow     = 1000
)

// ErrNotStarted is wrapped by the [NotRun] error of a message that [DoEach] never sent to the store.
var ErrNotStarted = errors.New("the batch stopped before this message")

// Outcome is what [Do] returned for one message of [DoEach].
type Outcome[T any] struct {
	Result[T]
	Err error // nil or an [*Error]
}

// DoEach calls [Do] for each message, with the Op that opOf returns for it. The work is done while
// you range over the result, which yields each message as soon as its outcome is known. The loop's
// body runs on your goroutine, so it can acknowledge the message without a lock.
//
// At most window messages are under way at once, and zero selects [DefaultWindow]. A key is claimed
// only when its message starts, so a crash leaves at most window keys in doubt, however long the
// batch is. Messages start in order, except that one which shares a key or a step with an earlier
// message waits for that to end, and takes no place in the window meanwhile.
//
// No more messages start once ctx has ended, or a call has failed because the store did not answer.
// Those that are left get [NotRun] with [ErrNotStarted]. Those under way end as Do would, so set
// [Op.Detach] if the end of ctx should not interrupt them. If you leave the loop early, DoEach waits
// for the messages under way, and their outcomes are recorded but not yielded.
//
// A panic in fn leaves its key in doubt, and stops the batch too. DoEach yields all the other
// messages, and then panics on your goroutine, with an error that has the value and the first stack.
func DoEach[M, T any](
	ctx context.Context, store *api.Store, messages []M, window int,
	opOf func(M) Op, fn func(context.Context, M) (T, error), options ...Option[T],
) iter.Seq2[M, Outcome[T]] {
	return func(yield func(M, Outcome[T]) bool) {
		if err := checkEach(window, opOf == nil || fn == nil); err != nil {
			for _, m := range messages {
				if !yield(m, Outcome[T]{Err: &Error{Code: Invalid, Err: err}}) {
					return
				}
			}
			return
		}
		b := &batchRun[T]{ops: make([]Op, len(messages)), window: cmp.Or(window, DefaultWindow)}
		for i, m := range messages {
			b.ops[i] = opOf(m)
		}
		b.do = func(i int) (Result[T], error) {
			return Do(ctx, store, b.ops[i], func(ctx context.Context) (T, error) { return fn(ctx, messages[i]) }, options...)
		}
		b.run(ctx, func(i int, outcome Outcome[T]) bool { return yield(messages[i], outcome) })
	}
}

func checkEach(window int, nilFunc bool) error {
	switch {
	case nilFunc:
		return errors.New("the functions must not be nil")
	case window < 0 || window > MaxWindow:
		return fmt.Errorf("window: %d is not between 0 and %d", window, MaxWindow)
	}
	return nil
}

// batchRun is the state of one loop over [DoEach]. It knows messages by their index. Only the
// loop's goroutine changes it.
type batchRun[T any] struct {
	ops    []Op
	window int
	do     func(i int) (Result[T], error)

	running int
	ended   chan ending[T] // has room for the whole window, so that no sender waits
	stopped error          // why no more messages start
	unwind  func()         // that of the first message which did not return
}

// ending is how the goroutine of one message ended.
type ending[T any] struct {
	index   int
	outcome Outcome[T]

	// unwind is set if the goroutine panicked or exited. It does the same to its caller.
	unwind func()
}

func (b *batchRun[T]) run(ctx context.Context, yield func(int, Outcome[T]) bool) {
	b.ended = make(chan ending[T], b.window)
	defer b.finish()
	order, started := newStartOrder(b.ops), make([]bool, len(b.ops))
	for {
		b.stopped = cmp.Or(b.stopped, context.Cause(ctx))
		for b.stopped == nil && b.running < b.window && len(order.ready) > 0 {
			i := order.take()
			started[i] = true
			b.running++
			go b.work(i)
		}
		if b.running == 0 {
			break
		}
		end := b.await()
		order.done(end.index)
		if end.unwind == nil && !yield(end.index, end.outcome) {
			return
		}
	}
	for i, op := range b.ops {
		if started[i] {
			continue
		}
		err := &Error{Code: NotRun, Err: fmt.Errorf("%w: %w", ErrNotStarted, b.stopped)}
		if !yield(i, Outcome[T]{Result[T]{Key: op.Key}, err}) {
			return
		}
	}
}

// work runs one message. It catches a panic, which would otherwise end the process at once and
// leave the rest of the window in doubt.
func (b *batchRun[T]) work(i int) {
	end := ending[T]{index: i, unwind: runtime.Goexit}
	defer func() {
		if p := recover(); p != nil {
			cause, ok := p.(error)
			if !ok {
				cause = errors.New(fmt.Sprint(p))
			}
			err := fmt.Errorf("once: message %d of the batch panicked: %w\n\n%s", i, cause, debug.Stack())
			end.unwind = func() { panic(err) }
		}
		b.ended <- end
	}()
	end.outcome.Result, end.outcome.Err = b.do(i)
	end.unwind = nil
}

// await waits for a message to end, and stops the batch if that is called for.
func (b *batchRun[T]) await() ending[T] {
	end := <-b.ended
	b.running--
	if end.unwind != nil && b.unwind == nil {
		b.unwind, b.stopped = end.unwind, fmt.Errorf("message %d panicked, or its goroutine exited", end.index)
	}
	b.stopped = cmp.Or(b.stopped, storeSilence(end.outcome.Err))
	return end
}

// finish waits for the messages under way, since to cancel them would leave them in doubt.
func (b *batchRun[T]) finish() {
	for b.running > 0 {
		b.await()
	}
	if b.unwind != nil {
		b.unwind()
	}
}

// storeSilence returns the store's error if err says that the store did not answer. Each further
// claim would then wait out a timeout, and might be granted unheard and fall into doubt. A refusal,
// such as a namespace's limit, is prompt and need not apply to the next message.
func storeSilence(err error) error {
	code := CodeOf(err)
	if e, ok := errors.AsType[*api.Error](err); ok && e.Code == api.Unavailable && (code == Unavailable || code == Unrecorded) {
		return e
	}
	return nil
}
