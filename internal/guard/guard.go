// Package guard is what the guards of HTTP and MCP have in common.
package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/names"
)

// Check finds at a guard's start the faults in its settings that would otherwise
// fail each call.
func Check(op once.Op) error {
	if err := names.Check(op.Namespace, api.MaxNamespaceBytes); err != nil {
		return fmt.Errorf("namespace: %w", err)
	}
	return cmp.Or(
		duration.Check("lease", op.Lease, api.MaxLease),
		duration.Check("ttl", op.TTL, api.MaxTTL),
		duration.Check("wait", max(op.Wait, 0), api.MaxTTL),
		duration.Check("timeout", op.Timeout, api.MaxTTL),
		duration.Check("settle", op.Settle, api.MaxTTL),
	)
}

// IsSafe reports whether HTTP defines method as one that has no effect.
func IsSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}

// SingleTenant is the scope of callers that all trust each other. It is not UTF-8,
// so that it is no real caller's.
const SingleTenant = "\xffsingle tenant\xff"

// Prefix returns what the keys and steps of a scope start with in the store. It is
// a hash, since a scope may be a secret.
func Prefix(scope string) (string, error) {
	switch scope {
	case "":
		return "", errors.New("the request does not say whose it is")
	case SingleTenant:
		return "all/", nil
	}
	sum := sha256.Sum256([]byte(scope))
	return hex.EncodeToString(sum[:16]) + "/", nil
}

// Warning returns [once.Fenced] or [once.Unrecorded] if err says that the outcome of
// work that has run is not in the store, and otherwise "". The work's own error must
// not wrap one of the store's.
func Warning(err error) once.Code {
	code := once.CodeOf(err)
	switch {
	case code == once.InDoubt, code == once.Unavailable, code == once.Invalid:
		return ""
	case errors.Is(err, once.ErrLeaseLost):
		return once.Fenced
	case errors.As(err, new(*api.Error)):
		return once.Unrecorded
	}
	return ""
}

// Paused reports whether [once.Do] ran nothing because a restored store has yet to be
// resumed. Work that has run may wrap the same error of a store, and does not count.
func Paused(err error) bool {
	e, ok := errors.AsType[*api.Error](err)
	return ok && e.Code == api.Paused && once.CodeOf(err) == once.Unavailable
}

// WhyPaused tells a guard's caller what a paused store is waiting for. The store's own
// text is for an operator, and goes to the log.
const WhyPaused = "has been restored from a copy, and allows nothing new until an operator has checked it and run \"onceward resume\""

// discreetError has text that no log may have, and says what to log instead.
type redactedError interface {
	error
	slog.LogValuer
}

// Log reports what an operator must know of, and not each refusal of a retry.
func Log(log *slog.Logger, what string, err error) {
	e, ok := errors.AsType[*once.Error](err)
	if !ok || e.Err == nil || errors.Is(e.Err, context.Canceled) && e.Code != once.InDoubt {
		return
	}
	code := cmp.Or(Warning(err), e.Code)
	if code != once.Failed && code != once.NotRun && code != once.InProgress && code != once.StepHeld {
		cause := e.Err
		if redacted, ok := errors.AsType[redactedError](cause); ok {
			cause = redacted
		}
		log.Warn("onceward: "+string(code), "call", what, "namespace", e.Record.Namespace, "key", CallersKey(e.Record.Key), "token", e.Record.Token, "error", cause)
	}
}

var scopeHash = regexp.MustCompile(`\b[0-9a-f]{32}/`)

// CallersKey returns a stored key without the hash of its scope, for a log. A
// scope may be a password, which the hash would let a reader guess at leisure.
func CallersKey(stored string) string { return scopeHash.ReplaceAllString(stored, "") }
