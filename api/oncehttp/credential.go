package oncehttp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A scope that holds a credential changes when the credential is refreshed. The guard cannot tell a
// retry with a refreshed credential from a stranger's request. Running it could repeat the effect,
// and replaying could leak the response, so the guard must refuse it.
//
// It uses the store's step check for that. Each credential has its own keys, but all credentials
// share their steps. A request with no step is given one that is made of its key and its content.
// The claim of a second credential then finds the step held, and is refused.

// credentials returns salt, a space, and a salted digest of the request's credentials and cookies.
func (x *exchange) credentials(salt string) string {
	text := []byte(salt)
	for _, name := range slices.Sorted(maps.Keys(x.r.Header)) {
		value := strings.Join(x.r.Header[name], ", ")
		if name != x.opts.KeyHeader && guard.IsCredential(name, value) {
			text = fmt.Appendf(text, "\n%s: %s", name, value)
		}
	}
	return salt + " " + fingerprint.Bytes(text).String()
}

// shareStep gives op a step that is the same under every credential. It also appends the scope's
// prefix to the fingerprint, so that another credential is refused and never gets a replay.
func (x *exchange) shareStep(op *once.Op, request fingerprint.Digest) {
	x.sharedKey = x.sharedPrefix + "key:" + fingerprint.Sequence(fingerprint.Bytes([]byte(x.keyPrefix+"\n"+x.key)), request).String()
	op.Fingerprint += " " + x.prefix
	op.Step = x.sharedKey
	if x.step != "" {
		op.Step = x.sharedPrefix + "step:" + x.step
	}
}

// underOtherCredential reports whether holder, the record that holds the request's step, was
// claimed under another credential.
func (x *exchange) underOtherCredential(holder api.Record) bool {
	return strings.HasPrefix(holder.Step, x.sharedPrefix) && x.sharedPrefix != "" && !strings.HasSuffix(holder.Fingerprint, " "+x.prefix)
}

// A request with both a key and a step of its own cannot rely on the step alone, because a final
// failure frees the step. In that case, and when the key is answered with another key's response,
// the guard reserves the key against other credentials with an extra record under sharedKey.

var errOtherCredential = errors.New("the key was used under another credential")

func (x *exchange) needsReservation() bool { return x.sharedKey != "" && x.key != "" && x.step != "" }

// reserveKey keeps every other credential from running this key and request.
func (x *exchange) reserveKey(ctx context.Context) error {
	if !x.needsReservation() {
		return nil
	}
	mark := api.Mark{Namespace: x.opts.Namespace, Key: x.sharedKey, Fingerprint: x.prefix, TTL: x.opts.TTL}
	if _, err := x.store.Mark(context.WithoutCancel(ctx), mark); err != nil {
		return fmt.Errorf("reserve the key: %w", err)
	}
	return nil
}

// checkReservation returns an error if another credential has reserved the key. The request must
// already hold its step, so that no other request can be making a reservation at the same time.
func (x *exchange) checkReservation(ctx context.Context) error {
	if !x.needsReservation() {
		return nil
	}
	answer, err := x.store.Lookup(ctx, api.Lookup{Namespace: x.opts.Namespace, Key: x.sharedKey})
	if err == nil && answer.Record.State == api.StateCommitted && answer.Record.Fingerprint != x.prefix {
		return errOtherCredential
	}
	return err
}
