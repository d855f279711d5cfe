package once

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/onceward/onceward/api"
)

// Grant is the right to run that a function holds.
type Grant struct {
	Namespace string
	Key       string

	// Token is the fencing token, greater for each later grant. A downstream
	// that refuses a token below the highest it has seen is safe from a holder
	// that was paused and taken over.
	Token api.Token
}

// DownstreamKey returns 32 hexadecimal digits to pass on as an idempotency key
// or a client's order id. They are the same for every grant of the key, in a
// rerun and in a [Reconcile] function too: the start of the SHA-256 of the
// namespace, a zero byte and the key.
//
// The zero Grant has no downstream key, and returns "". Any constant in its place
// would make downstream take every order for a retry of the first.
func (g Grant) DownstreamKey() string {
	if g.Key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(g.Namespace + "\x00" + g.Key))
	return hex.EncodeToString(sum[:16])
}

type grantKey struct{}

// GrantFrom returns the grant of the function that was given ctx. Outside [Do]
// it returns the zero Grant and false.
func GrantFrom(ctx context.Context) (Grant, bool) {
	grant, ok := ctx.Value(grantKey{}).(Grant)
	return grant, ok
}
