// Package relay marks the context of a call that is made on behalf of a remote
// caller. That caller does its own resending and withdrawing, so one request
// from it is applied at most once, and nothing else is applied in its name.
package relay

import "context"

type key struct{}

// WithRelayed returns ctx, marked as relayed.
func WithRelayed(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// IsRelayed reports whether ctx belongs to a relayed call.
func IsRelayed(ctx context.Context) bool { return ctx.Value(key{}) != nil }

// ReadyKey is what a caller looks up to learn whether a quorum answers. It is a
// minted key that the store never mints, so a server lets any caller do that.
const ReadyKey = "onceward_ready"
