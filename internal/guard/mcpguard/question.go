package mcpguard

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A tool can answer with a request for input, and the client then calls again with that input. If
// the tool includes a requestState, it may already have acted, and it would act again if it were
// called from the start.
//
// The key therefore stays in doubt between the rounds. The question is stored in a record of its
// own, named after the token of the grant that asked. Only a call that brings the same requestState
// may take the key over, and only the first such call.

var (
	errAsked = errors.New("the tool asked for input, and may have acted first; its client has not continued the call")
	errStray = errors.New("the call has a requestState, but no call under its key is waiting for input")
)

func asksForInput(result jsonobject.Object) bool {
	if result.Has("resultType") {
		return result.Text("resultType") == "input_required"
	}
	return result.Has("inputRequests") || result.Text("requestState") != ""
}

// questionKey has the scope's prefix in it, so that to redact the scope erases the question too.
func (x *exchange) questionKey(asker api.Token) string {
	return fmt.Sprint(reservedPrefix, "question/", x.prefix, asker)
}

func digestOf(requestState string) string { return fingerprint.Bytes([]byte(requestState)).String() }

// keepQuestion stores a question under the token of this call's grant. If the question is too
// large, only stateDigest is stored: the call can still be continued, but a plain retry cannot be
// asked the question again.
func (x *exchange) keepQuestion(ctx context.Context, question []byte, stateDigest string) error {
	if len(question) > api.MaxResultBytes {
		question = nil
	}
	_, err := x.store.Mark(context.WithoutCancel(ctx), api.Mark{
		Namespace: x.Namespace, Key: x.questionKey(x.grant.Token), Fingerprint: stateDigest, Result: question, TTL: x.TTL,
	})
	return err
}

// questionOf returns the record of the question that call is waiting to have answered, or nil.
func (x *exchange) questionOf(ctx context.Context, call api.Record) (*api.Record, error) {
	if call.State != api.StateInDoubt {
		return nil, nil
	}
	answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.Namespace, Key: x.questionKey(call.Token)})
	if err != nil || answer.Record.State != api.StateCommitted {
		return nil, err
	}
	return &answer.Record, nil
}

// resume sets x.answers if this call wins the right to continue a waiting call. Of several that
// try, the winner is the first to mark the question as answered.
func (x *exchange) resume(ctx context.Context, op once.Op) error {
	lookup := api.Lookup{Namespace: x.Namespace, Key: op.Key}
	if op.Key == "" {
		lookup.Step = op.Step
	}
	waiting, err := x.store.Lookup(ctx, lookup)
	if err != nil || waiting.Record.Step != op.Step || waiting.Record.Fingerprint != op.Fingerprint {
		return err
	}
	question, err := x.questionOf(ctx, waiting.Record)
	if question == nil || question.Fingerprint != digestOf(x.requestState) {
		return err
	}
	// A question can be answered only once, so do not use it up if the claim that follows would be
	// refused.
	if err := x.checkNotPaused(ctx); err != nil {
		return err
	}
	first, err := x.store.Mark(ctx, api.Mark{Namespace: x.Namespace, Key: question.Key + "/answered", TTL: x.TTL})
	if first.Outcome == api.Claimed {
		x.answers = question
	}
	return err
}

// askAgain answers a call that was held up by the record met, if that record's call is waiting for
// input. Otherwise it returns nil. A plain retry is asked the question again, since its client may
// never have received it. Any other call is refused.
func (x *exchange) askAgain(ctx context.Context, met api.Record, key string) jsonobject.Object {
	// If the lookup fails, the caller refuses the call as in doubt, which is true.
	question, _ := x.questionOf(ctx, met)
	if question == nil || met.Fingerprint != x.fingerprint {
		return nil
	}
	asked, err := jsonobject.Parse(question.Result)
	if err != nil {
		return nil
	}
	if !x.continues && (x.key == "" || x.key == key) {
		return asked
	}
	return withMeta(Refusal(codeInputRequired, "This call was not run again. %s", awaitsInputAdvice(key)), metaKey, key)
}

func awaitsInputAdvice(key string) string {
	return fmt.Sprintf("It was started under the %s %q, may have acted, and is waiting for input. "+
		"Do not use another key. Repeat the call with the same arguments and that key, to be asked again.", keyArgument, key)
}
