package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/base/scopes"
)

// scopeFlag names one of a guard's callers, whose keys are stored under a hash of the scope.
type scopeFlag []string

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

// storedKeys returns the keys under which a guard may have stored the caller's key.
func (s scopeFlag) storedKeys(key string) (keys []string) {
	if len(s) == 0 {
		return []string{key}
	}
	for _, prefix := range scopes.PrefixesOf(s.text()) {
		keys = append(keys, prefix+key, scopes.Redirected+prefix+key)
	}
	return keys
}
