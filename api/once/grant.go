package once

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/grantkey"
)

// Grant identifies the successful claim under which a function runs.
type Grant struct {
	Namespace string
	Key       string

	// Token is the fencing token, which is greater for each later grant. A downstream service that
	// refuses any token below the highest it has seen is safe from a holder that was paused and
	// taken over.
	Token api.Token
}

// DownstreamKey returns 32 hexadecimal digits to pass to a downstream service as an idempotency key
// or a client order id. They are the start of the SHA-256 of the namespace, a zero byte and the
// key. They are therefore the same for every grant of the key, including that of a rerun or of a
// [Reconcile] function.
//
// The zero Grant has no downstream key, and returns "". If it returned a constant, the downstream
// service would take every order for a retry of the first.
func (g Grant) DownstreamKey() string {
	if g.Key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(g.Namespace + "\x00" + g.Key))
	return hex.EncodeToString(sum[:16])
}

type grantKey = grantkey.Key

// GrantFrom returns the grant of the function that was given ctx. Outside [Do]
// it returns the zero Grant and false.
func GrantFrom(ctx context.Context) (Grant, bool) {
	grant, ok := ctx.Value(grantKey{}).(Grant)
	return grant, ok
}
