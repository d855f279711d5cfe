package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/onceward/onceward/api"
)

// Target names the records that an operation is decided on.
type Target struct {
	Name        // the key; empty for a lookup by step
	Step string // the step whose last record matters, if any
}

// TargetOf returns the target of a prepared operation.
func TargetOf(op api.Op) Target {
	switch op := op.(type) {
	case api.Claim:
		return Target{Name{op.Namespace, keyOf(op.Namespace, op.Key, op.Step, op.Attempt)}, op.Step}
	case api.Mark:
		return Target{Name{op.Namespace, op.Key}, op.Step}
	case api.Lookup:
		return Target{Name{op.Namespace, op.Key}, op.Step}
	case api.Release:
		return Target{Name: Name{op.Namespace, keyOf(op.Namespace, op.Key, op.Step, op.Attempt)}}
	case api.Commit:
		return Target{Name: Name{op.Namespace, op.Key}}
	case api.Renew:
		return Target{Name: Name{op.Namespace, op.Key}}
	case api.Abandon:
		return Target{Name: Name{op.Namespace, op.Key}}
	case api.Reopen:
		return Target{Name: Name{op.Namespace, op.Key}}
	case api.Seal:
		return Target{Name: Name{op.Namespace, op.Key}}
	}
	return Target{}
}

// keyOf returns key, or mints one if it was left out. A minted key is a hash of the call, so every
// resend of a claim, and its withdrawal, finds the same record. Names hold no zero byte, which
// makes the joined text unambiguous.
func keyOf(namespace, key, step, attempt string) string {
	if key != "" {
		return key
	}
	sum := sha256.Sum256([]byte(namespace + "\x00" + step + "\x00" + attempt))
	return api.MintedPrefix + hex.EncodeToString(sum[:16])
}

// unknownMintedKey reports whether the caller sent a minted key that has no record. Such a key has
// expired or was made up, so it must not be taken for one that never ran.
func unknownMintedKey(sentKey string, r Record) bool {
	return r.State == api.StateAbsent && strings.HasPrefix(sentKey, api.MintedPrefix)
}
