package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/cmd/onceward/internal/scope"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard"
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

func (s scopeFlag) stored() scope.Scope { return scope.Of(s.text()) }

// hintAtScope helps a user who has looked up a caller's key, and found nothing, in a namespace of a guard's.
func hintAtScope(cmd *cobra.Command, store *api.Store, r api.Record) {
	page, _ := store.List(cmd.Context(), api.List{Namespace: r.Namespace, Limit: 1}) // A failure loses only the hint.
	for _, first := range page.Records {
		if strings.HasPrefix(first.Key, scopes.SingleTenant) && !strings.HasPrefix(r.Key, scopes.SingleTenant) {
			fmt.Fprintln(cmd.ErrOrStderr(), "A guard with a single tenant stores a key with all/ before it. To find one, use: list --prefix all/KEY")
		} else if guard.PrefixOf(first.Key) != "" && guard.PrefixOf(r.Key) == "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "A guard stores each key under its caller's scope. To look up a key as its caller sent it, give --scope.")
		}
	}
}
