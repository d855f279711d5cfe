// Package scope finds what a guard has stored for one of its callers, by the names that the caller used.
package scope

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/proto/listing"
)

// Scope holds what a caller's stored keys may start with. Those are hashes, so unlike the scope's own text they
// give no credential away. With none, keys are taken as they are stored.
type Scope []string

// Of returns the scope that a person writes as text. The likeliest prefixes come first: the request that
// followed a redirect is the one that ran.
func Of(text string) (s Scope) {
	if text == "" {
		return nil
	}
	for _, prefix := range slices.Backward(scopes.PrefixesOf(text)) {
		s = append(s, scopes.Redirected+prefix, prefix)
	}
	return s
}

// Keys returns the keys under which a guard may have stored the caller's key.
func (s Scope) Keys(key string) (keys []string) {
	if len(s) == 0 {
		return []string{key}
	}
	for _, prefix := range s {
		keys = append(keys, prefix+key)
	}
	return keys
}

// FindKey returns the stored key that has a record. If none has, it returns the one that would.
func (s Scope) FindKey(ctx context.Context, store *api.Store, namespace, key string) (string, error) {
	if len(s) == 0 {
		return key, nil
	}
	keys := s.Keys(key)
	if strings.HasPrefix(key, api.MintedPrefix) {
		keys = append(keys, key)
	}
	for _, stored := range keys {
		answer, err := store.Lookup(ctx, api.Lookup{Namespace: namespace, Key: stored})
		if err != nil || answer.Record.State != api.StateAbsent && s.owns(answer.Record) {
			return stored, err
		}
	}
	return keys[1], nil
}

// FindStep is like FindKey, for a step.
func (s Scope) FindStep(ctx context.Context, store *api.Store, namespace, step string) (string, error) {
	steps := s.Keys(step)
	for _, stored := range steps {
		answer, err := store.Lookup(ctx, api.Lookup{Namespace: namespace, Step: stored})
		if err != nil || answer.Record.State != api.StateAbsent {
			return stored, err
		}
	}
	// If the scope is a credential, its steps have a prefix that all credentials share. The scope does not
	// give that, but its records do.
	found := steps[1]
	_, err := s.EachPage(ctx, store, api.List{Namespace: namespace}, func(page api.Page) error {
		for _, r := range page.Records {
			if r.Step == guard.PrefixOf(r.Step)+"step:"+step {
				found = r.Step
			}
		}
		return nil
	})
	return found, err
}

// owns reports whether r is the scope's. A minted key has no prefix, but its step or its fingerprint does.
func (s Scope) owns(r api.Record) bool {
	return slices.ContainsFunc(s, func(prefix string) bool {
		return strings.HasPrefix(r.Key, prefix) || strings.HasPrefix(r.Step, prefix) || strings.HasSuffix(r.Fingerprint, " "+prefix)
	})
}

// EachPage is [listing.EachPage] for the scope's records, with list.Prefix as its caller would write that.
// A scope's records lie in several ranges, so there is no cursor.
func (s Scope) EachPage(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	if len(s) == 0 {
		return listing.EachPage(ctx, store, list, use)
	}
	prefixes := s.Keys(list.Prefix)
	if list.Prefix == "" || strings.HasPrefix(list.Prefix, api.MintedPrefix) {
		prefixes = append(prefixes, cmp.Or(list.Prefix, api.MintedPrefix))
	}
	left, enough := cmp.Or(list.Limit, math.MaxInt), errors.New("enough")
	for _, prefix := range prefixes {
		list.Prefix, list.Limit = prefix, 0
		_, err := listing.EachPage(ctx, store, list, func(page api.Page) error {
			page.Records = slices.DeleteFunc(page.Records, func(r api.Record) bool { return !s.owns(r) })
			page.Records = page.Records[:min(left, len(page.Records))]
			if left -= len(page.Records); left == 0 {
				return cmp.Or(use(page), enough)
			}
			return use(page)
		})
		if errors.Is(err, enough) {
			break
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}
