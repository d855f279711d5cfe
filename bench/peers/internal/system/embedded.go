package system

import (
	"context"

	"github.com/onceward/onceward/engine"
)

func startEmbedded(ctx context.Context, in *Instance) error {
	store, err := engine.Open(in.dir, engine.Options{})
	if err != nil {
		return err
	}
	in.own(store)
	in.Store, in.Version = oncewardStore{store.Do}, revision(ctx)
	return nil
}
