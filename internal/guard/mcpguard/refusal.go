package mcpguard

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard"
)

// These are the codes of refusals, in addition to those of package once.
const (
	ScopeMissing once.Code = "scope_missing"
	Overloaded   once.Code = "overloaded"

	codeKeyMissing    once.Code = "key_missing"
	codeKeyInvalid    once.Code = "key_invalid"
	codeTooLarge      once.Code = "too_large"
	codePaused        once.Code = "paused"
	codeOverLimit     once.Code = "over_limit"
	codeInputRequired once.Code = "input_required"
	codeMisconfigured once.Code = "misconfigured"
)

// RefusalCodes lists the codes with which [Guard.Do] may refuse a call.
var RefusalCodes = []once.Code{
	once.InProgress, once.InDoubt, once.StepHeld, once.Mismatch, once.Sealed, once.Expired, once.Unavailable, once.Invalid,
	ScopeMissing, codeKeyMissing, codeKeyInvalid, codeTooLarge, codePaused, codeOverLimit, codeInputRequired, codeMisconfigured,
}

// Refusal returns a result that tells the model what happened, and what to do next.
func Refusal(code once.Code, format string, args ...any) jsonobject.Object {
	return withMeta(Failure("[onceward] "+fmt.Sprintf(format, args...)), metaRefused, code)
}

const retryLater = "Wait a little, then repeat the call with the same arguments"

// refusalFor explains e to the model. It leaves out e's cause, which may name the store's hosts and
// belongs only in the log.
func (x *exchange) refusalFor(e *once.Error, key string) jsonobject.Object {
	var text string
	code := e.Code
	switch code {
	case once.InProgress:
		text = fmt.Sprintf("This action is still running, under the %s %q, and was not started again. %s and that key, to get its result.", keyArgument, key, retryLater)
	case once.InDoubt:
		text = x.inDoubtAdvice(key)
	case once.StepHeld:
		text = x.stepHeld(e.Record, key)
	case once.Mismatch:
		state := map[api.State]string{api.StatePending: "is still running", api.StateInDoubt: "may have taken effect"}[e.Record.State]
		text = "This call was not run: an earlier call under this key, with another tool or other arguments, " + cmp.Or(state, "HAS RUN") +
			". If this was a retry of it, do not use a new key: ask " + StatusTool + " about this one. " +
			"Use a new key only for a different action, or once you know that the earlier call failed."
	case once.Sealed:
		text = "Nothing was run: this key has been sealed, and nothing will ever run under it. If the action is still wanted, use a new key."
	case once.Expired:
		text = "Nothing was run: keys that start with " + api.MintedPrefix + " are given out by this server, and it does not know this one, or no longer. " +
			"If this is a retry, check whether the action was done. For a new action, use a key that starts otherwise."
	default:
		code, text = once.Unavailable, "This call was not run, because the server is not ready or cannot reach its record of calls. "+retryLater+" and key."
		switch {
		case guard.Paused(e):
			code, text = codePaused, "This call was not run, because the server's record of calls "+guard.WhyPaused+
				". Tell the user, and repeat the call later with the same arguments and key."
		case guard.OverLimit(e):
			code, text = codeOverLimit, "This call was not run, because the server's record of calls is at a limit that its operator has set. "+
				retryLater+" and key. If that fails too, tell the user."
		case errors.Is(e, errStray):
			code, text = once.Invalid, "Nothing was run: "+errStray.Error()+". Ask "+StatusTool+" about the key that the call was started under."
		}
	}
	refusal := Refusal(code, "%s", text)
	if e.Record.Key != "" {
		refusal = withMeta(refusal, metaKey, key)
	}
	return refusal
}

func (x *exchange) stepHeld(holder api.Record, key string) string {
	held := fmt.Sprintf("This call was not run: %s runs only once for each %s, and an earlier call for this one, with the %s %q,",
		x.tool.Name, strings.Join(x.Steps[x.tool.Name], " and "), keyArgument, key)
	switch holder.State {
	case api.StatePending:
		return held + " is still running. Wait a little, then repeat that call under that key, to get its result."
	case api.StateInDoubt:
		return held + " has no known outcome. " + x.inDoubtAdvice(key)
	}
	return held + " is done. It had other arguments. Ask " + StatusTool + " about that key for its result, and tell the user if it is not what they want."
}
