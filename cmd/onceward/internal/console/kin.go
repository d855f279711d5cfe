package console

import (
	"context"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/names"
)

// kin are the other keys that have a say in what a retry of a key gets.
type kin struct {
	Holder   *api.Record // the key that has since been granted the same step, unless it has been released
	Original *api.Record // the key whose result this one is a copy of; only its namespace and key are set
}

func (c *console) kinOf(ctx context.Context, r api.Record) (k kin, _ error) {
	if key, ok := strings.CutPrefix(r.Note, names.CopyOf); ok && r.State == api.StateCommitted && r.Step == "" {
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
