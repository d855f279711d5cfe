package oncehttp

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/refusal"
)

// refuse answers the request with r.
func (x *exchange) refuse(r *refusal.Refusal) {
	if !x.outcome.Ran && !x.outcome.Replayed {
		x.outcome.Refusal = string(r.Code)
	}
	if x.opts.Webhook && (r.Code == refusal.NotKept || r.Code == refusal.Sealed) {
		x.acknowledge()
		return
	}
	x.allowOrigin()
	r.Write(x.w, x.opts.Dialect == Stripe)
}

func newRefusal(code refusal.Code, format string, args ...any) *refusal.Refusal {
	return &refusal.Refusal{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// refusalFor returns the refusal for an error from once.Do. The error's cause is left out and only
// logged, because it may name the store's hosts.
func (x *exchange) refusalFor(err error) *refusal.Refusal {
	e, _ := errors.AsType[*once.Error](err)
	if errors.Is(err, errOtherCredential) || e.Code == once.StepHeld && x.underOtherCredential(e.Record) {
		// The caller may be a stranger, so the refusal reveals nothing about the other request.
		return newRefusal(refusal.OtherCredential, "This request was not run, because it may repeat one that came with other credentials. "+
			"Send it with those credentials, or check its outcome by other means. Do not send it under a new key.")
	}
	switch e.Code {
	case once.InProgress:
		return newRefusal(refusal.InProgress, "The first request is still running. Send this one again shortly, unchanged.")
	case once.InDoubt:
		return newRefusal(refusal.InDoubt, "This request may have taken effect, and will not run again until that is settled. Do not send it under a new key.")
	case once.StepHeld:
		return x.stepHeld(e.Record)
	case once.Mismatch:
		return newRefusal(refusal.Mismatch, "This key was used with another method, host name, account, path, query or body. A retry must repeat that request; only a new one may have a new key.")
	case once.Sealed, once.Expired:
		return newRefusal(refusal.Sealed, "This key has been barred from running.")
	case once.NotKept:
		return notKept(0)
	case once.Invalid:
		return newRefusal(refusal.Invalid, "The request's step must be UTF-8, with no control characters.")
	}
	if guard.Paused(err) {
		return newRefusal(refusal.Paused, "This request was not run, because the record of requests %s. Send it again later, unchanged.", guard.WhyPaused)
	}
	if guard.OverLimit(err) {
		return newRefusal(refusal.OverLimit, "This request was not run, because the record of requests is at a limit that its operator has set. Send it again later, unchanged.")
	}
	return newRefusal(refusal.Unavailable, "The record of requests cannot be reached, so this one was not run. Send it again shortly, unchanged.")
}

// stepHeld returns the refusal for a request whose step another record holds. It reveals the
// holder's key only to the same scope and tenant.
func (x *exchange) stepHeld(holder api.Record) *refusal.Refusal {
	state := "is done"
	switch holder.State {
	case api.StatePending:
		state = "is still running"
	case api.StateInDoubt:
		state = "may have taken effect"
	}
	refused := newRefusal(refusal.StepHeld, "Another request for this step %s, so this one was not run.", state)
	key, sameScope := strings.CutPrefix(strings.TrimPrefix(holder.Key, scopes.Redirected), x.prefix)
	// A fingerprint that the first release stored has no space, because it names no tenant.
	if sameScope && (!strings.Contains(holder.Fingerprint, " ") || strings.Contains(holder.Fingerprint, x.tenant())) {
		refused.Key = key
		refused.Detail += fmt.Sprintf(" Its key is %q.", key)
	}
	return refused
}

// notKept returns the refusal that replaces a response which could not be stored or read back.
// status is the response's status, or 0 if that is not known.
func notKept(status int) *refusal.Refusal {
	refused := new(refusal.SettledAsDone)
	if status >= http.StatusBadRequest {
		refused.Detail = fmt.Sprintf("Failed, response not kept: this request was answered with the status %d, and was not run again.", status)
	}
	refused.OriginalStatus = status
	return refused
}
