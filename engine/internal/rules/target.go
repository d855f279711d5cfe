package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Target names the records that an operation is decided on.
type Target struct {
	Name        // the key; empty for a lookup by step
	Step string // the step whose last record matters, if any

	Actor string // empty unless the operation names its own
}

// TargetOf returns the target of a prepared operation.
func TargetOf(op api.Op) Target {
	f := wire.Flatten(op)
	if f.Key == "" && f.Kind != wire.Op_LOOKUP {
		f.Key = mintKey(f.Namespace, f.Step, f.Attempt)
	}
	if f.Kind == wire.Op_RELEASE {
		f.Step = "" // A release names a step only so that its minted key can be found.
	}
	return Target{Name{f.Namespace, f.Key}, f.Step, f.Actor}
}

// mintKey returns the key of a claim that gave none. It is a hash of the call, so every resend of
// the claim, and its withdrawal, finds the same record. Names hold no zero byte, which makes the
// joined text unambiguous.
func mintKey(namespace, step, attempt string) string {
	sum := sha256.Sum256([]byte(namespace + "\x00" + step + "\x00" + attempt))
	return api.MintedPrefix + hex.EncodeToString(sum[:16])
}

// unknownMintedKey reports whether the caller sent a minted key that has no record. Such a key has
// expired or was made up, so it must not be taken for one that never ran.
func unknownMintedKey(sentKey string, r Record) bool {
	return r.State == api.StateAbsent && strings.HasPrefix(sentKey, api.MintedPrefix)
}
