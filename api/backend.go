package api

import "context"

// Backend is what a [Store] runs on, as a driver is for database/sql. The packages engine, raftfsm
// and client each have one, and a test can supply its own.
//
// Its methods are called concurrently. They must return when their context ends, and fail with an
// [*Error]. The interface will not grow: later features will use optional methods.
type Backend interface {
	// Execute applies ops in order and returns a result for each. The operations are valid and have
	// their defaults filled in. A lookup that waits is the only operation in its call.
	Execute(ctx context.Context, ops []Op) ([]Result, error)

	List(ctx context.Context, list List) (Page, error)
	Identity() Identity
	Status(ctx context.Context) (Status, error)

	// Close is called once. Calls in flight, and later ones, must return.
	Close() error
}
