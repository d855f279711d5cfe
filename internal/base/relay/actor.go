package relay

import "context"

// Actor is who a server has found its caller to be.
type Actor struct {
	Name  string // It is empty for the store's own user.
	Known bool   // If this is false, each operation keeps the actor that it names.
}

type (
	actorKey struct{}
	peerKey  struct{}
)

// WithActor returns a copy of ctx for the calls that a server makes for that actor.
func WithActor(ctx context.Context, actor Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns what [WithActor] was given, or the zero Actor.
func ActorOf(ctx context.Context) Actor {
	actor, _ := ctx.Value(actorKey{}).(Actor)
	return actor
}

// WithPeer returns a copy of ctx for the requests of another node of the cluster. That has identified
// its own callers, so a server believes the actors that it names.
func WithPeer(ctx context.Context) context.Context { return context.WithValue(ctx, peerKey{}, true) }

// IsPeer reports whether ctx comes from [WithPeer].
func IsPeer(ctx context.Context) bool { return ctx.Value(peerKey{}) != nil }
