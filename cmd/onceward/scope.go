package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/proto/listing"
)

// scopeFlag names one of a guard's callers, whose keys are stored under a hash of the scope.
type scopeFlag []string

const callersKeyUsage = "the key is as a guard's caller with this `SCOPE` sent it"

func (s *scopeFlag) register(cmd *cobra.Command, usage string) {
	cmd.Flags().StringArrayVar((*[]string)(s), "scope", nil, usage+"; for the proxy, give each of its scope headers as 'Name: value'")
	envflag.CommandLineOnly(cmd.Flags(), "scope")
}

func (s scopeFlag) check() error {
	seen := map[string]bool{}
	for _, part := range s {
		name, _, isHeader := strings.Cut(strings.ToLower(part), ":")
		if strings.TrimSpace(part) == "" || strings.HasPrefix(part, "--") {
			return errors.New("--scope: its value is missing")
		} else if len(s) > 1 && (!isHeader || seen[name]) {
			return errors.New("--scope: give one scope at a time; repeat the flag only for its different headers")
		}
		seen[name] = true
	}
	return nil
}

func (s scopeFlag) text() string { return strings.Join(s, "\n") }

// prefixes returns what the scope's stored keys may start with. The likeliest come first: the request that
// followed a redirect is the one that ran.
func (s scopeFlag) prefixes() (all []string) {
	for _, prefix := range slices.Backward(scopes.PrefixesOf(s.text())) {
		all = append(all, scopes.Redirected+prefix, prefix)
	}
	return all
}

// storedKeys returns the keys under which a guard may have stored the caller's key.
func (s scopeFlag) storedKeys(key string) (keys []string) {
	if len(s) == 0 {
		return []string{key}
	}
	for _, prefix := range s.prefixes() {
		keys = append(keys, prefix+key)
	}
	return keys
}

// findKey returns the stored key that has a record. If none has, it returns the one that would.
func (s scopeFlag) findKey(ctx context.Context, store *api.Store, namespace, key string) (string, error) {
	if len(s) == 0 {
		return key, nil
	}
	keys := s.storedKeys(key)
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

// findStep is like findKey, for a step.
func (s scopeFlag) findStep(ctx context.Context, store *api.Store, namespace, step string) (string, error) {
	steps := s.storedKeys(step)
	for _, stored := range steps {
		answer, err := store.Lookup(ctx, api.Lookup{Namespace: namespace, Step: stored})
		if err != nil || answer.Record.State != api.StateAbsent {
			return stored, err
		}
	}
	// If the scope is a credential, its steps have a prefix that all credentials share. The scope does not
	// give that, but its records do.
	found := steps[1]
	_, err := s.eachPage(ctx, store, api.List{Namespace: namespace}, func(page api.Page) error {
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
func (s scopeFlag) owns(r api.Record) bool {
	return slices.ContainsFunc(s.prefixes(), func(prefix string) bool {
		return strings.HasPrefix(r.Key, prefix) || strings.HasPrefix(r.Step, prefix) || strings.HasSuffix(r.Fingerprint, " "+prefix)
	})
}

// eachPage is [listing.EachPage] for the scope's records, with list.Prefix as its caller would write that.
// A scope's records lie in several ranges, so there is no cursor.
func (s scopeFlag) eachPage(ctx context.Context, store *api.Store, list api.List, use func(api.Page) error) (string, error) {
	if len(s) == 0 {
		return listing.EachPage(ctx, store, list, use)
	}
	prefixes := s.storedKeys(list.Prefix)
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

// hintAtScope helps a user who has looked up a caller's key, and found nothing, in a namespace of a guard's.
func hintAtScope(cmd *cobra.Command, store *api.Store, r api.Record) {
	page, _ := store.List(cmd.Context(), api.List{Namespace: r.Namespace, Limit: 1}) // A failure loses only the hint.
	for _, first := range page.Records {
		if strings.HasPrefix(first.Key, "all/") && !strings.HasPrefix(r.Key, "all/") {
			fmt.Fprintln(cmd.ErrOrStderr(), "A guard with a single tenant stores a key with all/ before it. To find one, use: list --prefix all/KEY")
		} else if guard.PrefixOf(first.Key) != "" && guard.PrefixOf(r.Key) == "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "A guard stores each key under its caller's scope. To look up a key as its caller sent it, give --scope.")
		}
	}
}
