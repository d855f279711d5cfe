// Package relay flags the context of a call that a server makes on behalf of a remote caller.
//
// The remote caller does its own resending and withdrawing. The server must therefore apply each of
// its requests at most once, and do nothing else in its name.
package relay

import "context"

type key struct{}

type served struct {
	store  any
	merged bool
}

// WithRelayed returns a copy of ctx for which [IsRelayed] is true. store is the one that the server
// calls.
func WithRelayed(ctx context.Context, store any) context.Context {
	return context.WithValue(ctx, key{}, &served{store: store})
}

// IsIndirect reports whether ctx belongs to a call that a server has made on another store than
// this one, and that has been passed on by that store's backend.
func IsIndirect(ctx context.Context, store any) bool {
	call, relayed := ctx.Value(key{}).(*served)
	return relayed && call.store != store
}

// IsRelayed reports whether ctx belongs to a relayed call.
func IsRelayed(ctx context.Context) bool { return ctx.Value(key{}) != nil }

// SetMerged notes that a relayed call may hold the operations of several callers. Call it before ctx is used.
func SetMerged(ctx context.Context) { ctx.Value(key{}).(*served).merged = true }

// IsMerged reports whether [SetMerged] has been called for ctx.
func IsMerged(ctx context.Context) bool {
	call, relayed := ctx.Value(key{}).(*served)
	return relayed && call.merged
}

// ReadyKey is the key that a caller looks up to learn whether a quorum answers. It has the prefix
// of a minted key but is never minted, so it reveals nothing, and a server lets any caller look it
// up.
const ReadyKey = "onceward_ready"
