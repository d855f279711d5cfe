package once

import (
	"cmp"
	"context"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
)

// Result is the result of a call of [Do].
type Result[T any] struct {
	// Value is the function's result, from this call or from the store. When Do returns an error,
	// Value is set only for the codes [Failed], [Fenced] and [Unrecorded].
	Value T

	// Key is the key under which the work is recorded. It is the Op's key, a key that the store
	// minted, or the key of the earlier call that holds the step.
	Key string

	// Replayed says that the work was done by an earlier call.
	Replayed bool

	// Reconciled says that this call's [Reconcile] function found the earlier call's result.
	// Replayed is then set too.
	Reconciled bool
}

// Option is a setting of [Do] that depends on the result's type.
type Option[T any] struct {
	reconcile func(context.Context, api.Record) (T, error)
}

// Do runs fn, unless op has run before or may have. Its error, if any, is an [*Error].
//
// The context of fn carries its [Grant], and ends with [ErrLeaseLost] if the lease is lost. Once fn
// has returned, Do records the outcome even if ctx has ended. If the store is down, Do keeps trying
// for the length of a lease, or for 30 seconds if that is less. If fn panics, Do leaves the key in
// doubt and lets the panic continue.
//
// The value is stored as encoding/json would write it. If that would lose any data, such as an
// unexported field, or if the JSON is over [api.MaxResultBytes], this caller still gets the value,
// and duplicates get [NotKept].
func Do[T any](ctx context.Context, store *api.Store, op Op, fn func(context.Context) (T, error), options ...Option[T]) (Result[T], error) {
	var last *tryResult[T]
	ctx, span := startSpan(ctx, "do", op.Namespace)
	defer func() { endDo(span, last) }()
	c, err := newCall(store, op, fn, options)
	if err != nil {
		last = refused[T](Invalid, api.Record{}, err)
		return last.unpack(op.Key)
	}
	for retries := 0; ; retries++ {
		res := c.try(ctx)
		retry := res.transient && retries < op.Retries
		if !retry || !backoff.Sleep(ctx, backoff.Pause(c.op.Backoff, retries)) {
			last = res
			return res.unpack(op.Key)
		}
	}
}

func newCall[T any](store *api.Store, op Op, fn func(context.Context) (T, error), options []Option[T]) (c *call[T], err error) {
	c = &call[T]{store: store, fn: fn, key: op.Key}
	for _, option := range options {
		if option.reconcile != nil {
			c.reconcile = option.reconcile
		}
	}
	switch {
	case store == nil || fn == nil:
		return nil, errors.New("the store and the function must not be nil")
	case op.Rerun && c.reconcile != nil:
		return nil, errors.New("Op.Rerun and Reconcile: give one, not both")
	}
	c.op, err = op.withDefaults()
	return c, err
}

// tryResult is the result of one try. [Do] makes more than one try only after a [Transient] error.
type tryResult[T any] struct {
	Result[T]
	code      Code // empty for success
	record    api.Record
	cause     error
	ran       bool // The function was started.
	transient bool // The function's error was Transient, so Do may try again.

	// owner is set if a committed result answers the call. It is the key under which that result
	// was committed, and the result itself is in record.
	owner string
}

// refused returns the result of a try that ends with an error and no value.
func refused[T any](code Code, record api.Record, cause error) *tryResult[T] {
	return &tryResult[T]{code: code, record: record, cause: cause}
}

// storeFailed returns the result of a try that ran nothing because the store returned err.
func storeFailed[T any](record api.Record, err error) *tryResult[T] {
	if e, ok := errors.AsType[*api.Error](err); ok && (e.Code == api.Invalid || e.Code == api.TooLarge) {
		return refused[T](Invalid, record, err)
	}
	return refused[T](Unavailable, record, err)
}

// unpack converts e to the return values of [Do]. It reports key if the try saw no record.
func (e *tryResult[T]) unpack(key string) (Result[T], error) {
	e.Key = cmp.Or(e.Key, e.record.Key, key)
	if e.code == "" {
		return e.Result, nil
	}
	return e.Result, &Error{Code: e.code, Record: e.record, Err: e.cause}
}
