package console

import (
	"context"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/notes"
)

// kin are the other keys that have a say in what a retry of a key gets.
type kin struct {
	Holder   *api.Record // It has been granted the key's step since, and has not released it.
	Original *api.Record // The key holds a copy of its result. Only its name is set.
}

func (c *console) kinOf(ctx context.Context, r api.Record) (k kin, _ error) {
	if key, ok := strings.CutPrefix(r.Note, notes.CopyOf); ok && r.State == api.StateCommitted && r.Step == "" {
		k.Original = &api.Record{Namespace: r.Namespace, Key: key}
	}
	if r.Step == "" {
		return k, nil
	}
	latest, err := c.store.Lookup(ctx, api.Lookup{Namespace: r.Namespace, Step: r.Step})
	if h := latest.Record; err == nil && h.Key != r.Key && (h.State == api.StateCommitted || !h.LeaseUntil.IsZero()) {
		k.Holder = &h
	}
	return k, err
}
