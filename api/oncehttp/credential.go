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

// A scope that holds a credential changes when the credential is refreshed. The
// guard cannot tell such a retry from a stranger's request, so it must neither run
// it nor answer it.
//
// Each credential keeps its own keys. Its steps, though, are shared with all other
// credentials, and a request with no step gets one that is made of its key and its
// content. The store then refuses the second credential in the claim itself.

// credentials digests all the credentials and cookies of the request, with salt.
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

// shareStep makes op meet the same request or step under any other credential.
func (x *exchange) shareStep(op *once.Op, request fingerprint.Digest) {
	x.sharedKey = x.sharedPrefix + "key:" + fingerprint.Sequence(fingerprint.Bytes([]byte(x.keyPrefix+"\n"+x.key)), request).String()
	op.Fingerprint += " " + x.prefix
	op.Step = x.sharedKey
	if x.step != "" {
		op.Step = x.sharedPrefix + "step:" + x.step
	}
}

// underOtherCredential reports whether holder, which holds the request's step, was
// claimed under another credential.
func (x *exchange) underOtherCredential(holder api.Record) bool {
	return strings.HasPrefix(holder.Step, x.sharedPrefix) && x.sharedPrefix != "" && !strings.HasSuffix(holder.Fingerprint, " "+x.prefix)
}

// A request with both a key and a step cannot rely on the step alone, since a final
// failure frees it. Its key is then reserved by a record of its own.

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

// checkReservation returns an error if another credential has reserved the key. The
// request must hold its step, so that no reservation is being made meanwhile.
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
