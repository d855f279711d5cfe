package api

import "context"

// Backend is what a [Store] runs on, as a driver is to database/sql. The
// packages engine, raftfsm and client each have one; a test can supply its own.
//
// Its methods are called concurrently, return when their context ends, and
// fail with an [*Error]. The interface will not grow: a later ability will be
// an optional method.
type Backend interface {
	// Execute applies ops in order and returns a result for each. They are
	// valid and have their defaults filled in; a lookup that waits comes alone.
	Execute(ctx context.Context, ops []Op) ([]Result, error)

	List(ctx context.Context, list List) (Page, error)
	Identity() Identity
	Status(ctx context.Context) (Status, error)

	// Close is called once. Calls in flight, and later ones, must return.
	Close() error
}
