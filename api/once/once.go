package once

import (
	"cmp"
	"context"
	"errors"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backoff"
)

// Result is what [Do] came to.
type Result[T any] struct {
	// Value is the function's result, from this call or from the store. With an
	// error it is set only for the codes [Failed], [Fenced] and [Unrecorded].
	Value T

	// Key is the key that the work is recorded under: the Op's, a minted one,
	// or that of the earlier call which holds the step.
	Key string

	// Replayed says that the work was done by an earlier call.
	Replayed bool

	// Reconciled says that this call's [Reconcile] function found that out.
	Reconciled bool
}

// Option is a setting of [Do] that depends on the result's type.
type Option[T any] struct {
	reconcile func(context.Context, api.Record) (T, error)
}

// Do runs fn, unless op has run before or may have. Its error, if any, is an
// [*Error].
//
// The context of fn carries its [Grant], and ends with [ErrLeaseLost] if the
// lease is lost. Once fn has returned, Do records the outcome even if ctx has
// ended, and keeps trying for a lease, or 30 seconds if that is less. A panic in
// fn leaves the key in doubt, and goes on.
//
// The value is stored as encoding/json would write it. If that would lose any of
// it, such as an unexported field, or if it is over [api.MaxResultBytes], this
// caller still gets it, and duplicates get [NotKept].
func Do[T any](ctx context.Context, store *api.Store, op Op, fn func(context.Context) (T, error), options ...Option[T]) (Result[T], error) {
	c, err := newCall(store, op, fn, options)
	if err != nil {
		return Result[T]{Key: op.Key}, &Error{Code: Invalid, Err: err}
	}
	for retries := 0; ; retries++ {
		res := c.try(ctx)
		retry := res.transient && retries < op.Retries
		if !retry || !backoff.Sleep(ctx, backoff.Pause(c.op.Backoff, retries)) {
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

// ending is how one try ended.
type tryResult[T any] struct {
	Result[T]
	code      Code // empty for success
	record    api.Record
	cause     error
	transient bool // it did not run, and the key is free to try again

	// owner is the key whose committed result, which is in record, answers the call.
	owner string
}

func refused[T any](code Code, record api.Record, cause error) *tryResult[T] {
	return &tryResult[T]{code: code, record: record, cause: cause}
}

// storeFailed ends a try in which nothing ran.
func storeFailed[T any](record api.Record, err error) *tryResult[T] {
	if e, ok := errors.AsType[*api.Error](err); ok && (e.Code == api.Invalid || e.Code == api.TooLarge) {
		return refused[T](Invalid, record, err)
	}
	return refused[T](Unavailable, record, err)
}

func (e *tryResult[T]) unpack(key string) (Result[T], error) {
	e.Key = cmp.Or(e.Key, e.record.Key, key)
	if e.code == "" {
		return e.Result, nil
	}
	return e.Result, &Error{Code: e.code, Record: e.record, Err: e.cause}
}
