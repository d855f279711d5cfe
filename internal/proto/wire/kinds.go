package wire

import (
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
)

// kindInfo describes one kind of operation.
type kindInfo struct {
	name   string   // in routes, JSON, commands and metric labels
	fields []string // the fields that it takes, in every encoding

	adminOnly bool // see [Op_Kind.AdminOnly]
	byHolder  bool // see [Op_Kind.ByHolder]

	// build is the inverse of [Flatten].
	build func(Flat) api.Op
}

// kinds has a row for each operation. The HTTP routes, the fields that the decoders accept, the
// permission checks, the metric labels and the commands with their flags are all derived from it.
var kinds = [...]kindInfo{
	Op_CLAIM: {
		name:   "claim",
		fields: []string{"namespace", "key", "fingerprint", "step", "lease", "ttl", "attempt", "takeover", "reconcile", "note", "traceparent"},
		build: func(f Flat) api.Op {
			return api.Claim{
				Namespace: f.Namespace, Key: f.Key, Fingerprint: f.Fingerprint, Step: f.Step, Lease: f.Lease,
				TTL: f.TTL, Attempt: f.Attempt, Takeover: f.Takeover, Reconcile: f.Reconcile, Note: f.Note, Actor: f.Actor,
				Traceparent: f.Traceparent,
			}
		},
	},
	Op_COMMIT: {
		name: "commit", fields: []string{"namespace", "key", "token", "result", "free_step", "note"}, byHolder: true,
		build: func(f Flat) api.Op {
			return api.Commit{Namespace: f.Namespace, Key: f.Key, Token: f.Token, Result: f.Result, FreeStep: f.FreeStep, Note: f.Note, Actor: f.Actor}
		},
	},
	Op_LOOKUP: {
		name: "lookup", fields: []string{"namespace", "key", "step", "wait"},
		build: func(f Flat) api.Op { return api.Lookup{Namespace: f.Namespace, Key: f.Key, Step: f.Step, Wait: f.Wait} },
	},
	Op_RENEW: {
		name: "renew", fields: []string{"namespace", "key", "token", "lease"}, byHolder: true,
		build: func(f Flat) api.Op {
			return api.Renew{Namespace: f.Namespace, Key: f.Key, Token: f.Token, Lease: f.Lease, Actor: f.Actor}
		},
	},
	Op_ABANDON: {
		name: "abandon", fields: []string{"namespace", "key", "token", "note"}, byHolder: true,
		build: func(f Flat) api.Op {
			return api.Abandon{Namespace: f.Namespace, Key: f.Key, Token: f.Token, Note: f.Note, Actor: f.Actor}
		},
	},
	Op_RELEASE: {
		name: "release", fields: []string{"namespace", "key", "token", "step", "attempt", "note"}, byHolder: true,
		build: func(f Flat) api.Op {
			return api.Release{Namespace: f.Namespace, Key: f.Key, Token: f.Token, Step: f.Step, Attempt: f.Attempt, Note: f.Note, Actor: f.Actor}
		},
	},
	Op_SEAL: {
		name: "seal", fields: []string{"namespace", "key", "ttl", "token", "note"},
		build: func(f Flat) api.Op {
			return api.Seal{Namespace: f.Namespace, Key: f.Key, Token: f.Token, TTL: f.TTL, Note: f.Note, Actor: f.Actor}
		},
	},
	Op_MARK: {
		name: "mark", fields: []string{"namespace", "key", "fingerprint", "step", "ttl", "attempt", "note", "result", "traceparent"},
		build: func(f Flat) api.Op {
			return api.Mark{
				Namespace: f.Namespace, Key: f.Key, Fingerprint: f.Fingerprint, Step: f.Step,
				TTL: f.TTL, Attempt: f.Attempt, Note: f.Note, Result: f.Result, Traceparent: f.Traceparent, Actor: f.Actor,
			}
		},
	},
	Op_REOPEN: {
		name: "reopen", fields: []string{"namespace", "key", "token", "note"},
		adminOnly: true, // It lets an effect run a second time.
		build: func(f Flat) api.Op {
			return api.Reopen{Namespace: f.Namespace, Key: f.Key, Token: f.Token, Note: f.Note, Actor: f.Actor}
		},
	},
	Op_REDACT: {
		name: "redact", fields: []string{"namespace", "key"},
		build: func(f Flat) api.Op { return api.Redact{Namespace: f.Namespace, Key: f.Key, Actor: f.Actor} },
	},
}

// Kinds returns every kind of operation.
func Kinds() []Op_Kind {
	var all []Op_Kind
	for kind := Op_CLAIM; kind.known(); kind++ {
		all = append(all, kind)
	}
	return all
}

// KindNamed returns the kind with the given name, such as "claim", and whether there is one.
func KindNamed(name string) (Op_Kind, bool) {
	i := slices.IndexFunc(kinds[:], func(k kindInfo) bool { return k.name == name })
	return Op_Kind(i), i > 0
}

// KindNames lists the kinds for an error message.
func KindNames() string {
	var names []string
	for _, kind := range Kinds() {
		names = append(names, kind.Name())
	}
	return strings.Join(names, ", ")
}

// Name returns the operation's name in the contract, such as "claim".
func (k Op_Kind) Name() string { return kinds[k].name }

// Fields returns the names of the fields that the operation takes.
func (k Op_Kind) Fields() []string { return kinds[k].fields }

// AdminOnly reports whether the operation needs the admin role. Of the others, a lookup needs the
// read role and the rest need the write role.
func (k Op_Kind) AdminOnly() bool { return kinds[k].adminOnly }

// ByHolder reports whether the operation is one that a holder sends about its own grant. The client
// keeps resending these while its access token is being replaced, so that no effect goes
// unrecorded.
func (k Op_Kind) ByHolder() bool { return kinds[k].byHolder }

func (k Op_Kind) known() bool { return k > 0 && int(k) < len(kinds) }
