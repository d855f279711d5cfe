// Package fault builds the contract's errors. Every one of them says whether the operation may have
// taken effect, and an error of unknown origin is always assumed to have.
package fault

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/onceward/onceward/api"
)

// New returns an error for an operation that did not take effect. As with
// [fmt.Errorf], a %w verb names the cause.
func New(code api.Code, format string, args ...any) *api.Error {
	err := fmt.Errorf(format, args...)
	return &api.Error{Code: code, Applied: api.AppliedNo, Detail: err.Error(), Err: errors.Unwrap(err)}
}

// Invalid returns an error for bad input.
func Invalid(format string, args ...any) *api.Error { return New(api.Invalid, format, args...) }

// Unavailable returns an error for an operation that could not be started.
func Unavailable(format string, args ...any) *api.Error { return New(api.Unavailable, format, args...) }

// Unknown returns an [api.Unavailable] error for an operation that may have taken effect.
func Unknown(format string, args ...any) *api.Error {
	return With(Unavailable(format, args...), api.AppliedUnknown)
}

// Closed returns the error for a call on a closed store.
func Closed() *api.Error { return Unavailable("%w", ErrClosed) }

// ErrClosed is the cause of the errors of a store that is closed or closing.
var ErrClosed = errors.New("the store is closed")

// Ended returns the error for a call whose context has ended.
func Ended(ctx context.Context, applied api.Applied) *api.Error {
	return With(Unavailable("no answer: %w", ctx.Err()), applied)
}

// From returns err as an [api.Error]. If it is not one already, its effect is unknown.
func From(err error) *api.Error {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e
	}
	return Unknown("%w", err)
}

// With returns a copy of err whose Applied field is applied.
func With(err error, applied api.Applied) *api.Error {
	e := *From(err)
	e.Applied = applied
	return &e
}

// Transient reports whether trying again, later or elsewhere, may succeed. It does not say that
// trying again is safe; the error's Applied field tells whether the first try may have taken
// effect.
func Transient(err error) bool {
	code := From(err).Code
	return code == api.Unavailable || code == api.Overloaded
}

// OfRead returns err as the error of a read, which never has an effect.
func OfRead(err error) error {
	if err == nil {
		return nil
	}
	return With(err, api.AppliedNo)
}

// FailedToDial reports whether err is a failure to connect, in which case nothing was sent.
func FailedToDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
