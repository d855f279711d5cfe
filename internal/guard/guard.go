// Package guard holds what the guards have in common. A guard runs somebody else's work through
// once.Do: the HTTP middleware and proxy, the MCP wrapper, and `onceward run`.
//
// It checks their settings, turns scopes into prefixes of keys, recognises credentials, and logs
// failures. A scope may be a secret, so only its hash is stored, and not even the hash is logged.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/scopes"
)

// Check validates the settings that a guard will put in each once.Op. A guard calls it at startup,
// so that a bad setting fails once and not on every call.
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

// GraceBefore returns the [once.Op.Grace] of a guard that has a reconciler. Work that has lost its lease
// must end well before the settling delay lets it run again.
func GraceBefore(settle time.Duration) time.Duration {
	return max(cmp.Or(settle, once.DefaultSettle)/2, api.MinDuration)
}

// IsSafe reports whether HTTP defines method as one that has no effect.
func IsSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}

// SingleTenant is the scope of callers that all trust each other. It is not valid UTF-8, so that it
// will not be equal to a real caller's scope.
const SingleTenant = "\xffsingle tenant\xff"

// Prefix returns the prefix of a scope's keys and steps in the store.
func Prefix(scope string) (string, error) {
	switch scope {
	case "":
		return "", errors.New("the request does not say whose it is")
	case SingleTenant:
		return scopes.SingleTenant, nil
	}
	return scopes.Prefix(scope), nil
}

// Warning returns [once.Fenced] or [once.Unrecorded] if err says that the work ran but its outcome
// was not recorded, and otherwise "". It looks for the store's error in err's chain, so the work's
// own error must not wrap an [api.Error].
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

// LeftInDoubt reports whether work that has run, and ended with err, has left its key in doubt.
func LeftInDoubt(err error) bool {
	return once.CodeOf(err) == once.InDoubt || Warning(err) == once.Unrecorded
}

// Outcome says what a guard did with a call.
type Outcome struct {
	Ran      bool   // The work was started.
	InDoubt  bool   // It was started, and its key is now in doubt.
	Replayed bool   // An earlier call's outcome answered this one.
	Refusal  string // This is the code of a refusal, if that is why nothing ran.
}

// Paused reports whether [once.Do] ran nothing because the store was restored and has not been
// resumed. It is false if the work did run, and its own error happens to wrap [api.Paused].
func Paused(err error) bool { return refusedWith(err, api.Paused) }

// OverLimit is like [Paused], for a limit of the namespace.
func OverLimit(err error) bool { return refusedWith(err, api.OverLimit) }

func refusedWith(err error, code api.Code) bool {
	e, ok := errors.AsType[*api.Error](err)
	return ok && e.Code == code && once.CodeOf(err) == once.Unavailable
}

// WhyPaused completes a sentence that tells a guard's caller why the store is paused. The store's
// own message is meant for an operator, and goes to the log.
const WhyPaused = "has been restored from a copy, and allows nothing new until an operator has checked it and run \"onceward resume\""

// redactedError is an error whose text must not be logged. Its LogValue is logged instead.
type redactedError interface {
	error
	slog.LogValuer
}

// Log logs an error from once.Do if an operator needs to know of it, such as a key left in doubt or
// a failure of the store. Routine refusals of retries are not logged. what names the call.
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

// CallersKey returns a stored key without the hash of its scope, for use in a log. A scope may be a
// password, and a reader of the log could use the hash to guess it offline.
func CallersKey(stored string) string { return scopeHash.ReplaceAllString(stored, "") }

var leadingScope = regexp.MustCompile(`^[0-9a-f]{32}/`)

// PrefixOf returns the hash of a scope with which a stored key or step starts, and its slash, or "".
func PrefixOf(stored string) string { return leadingScope.FindString(stored) }
