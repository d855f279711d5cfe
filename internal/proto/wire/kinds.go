package wire

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// fields lists what each kind of operation takes, in every encoding.
var fields = [...][]string{
	Op_CLAIM:   {"namespace", "key", "fingerprint", "step", "lease", "ttl", "attempt", "takeover", "reconcile", "note"},
	Op_COMMIT:  {"namespace", "key", "token", "result", "free_step", "note"},
	Op_LOOKUP:  {"namespace", "key", "step", "wait"},
	Op_RENEW:   {"namespace", "key", "token", "lease"},
	Op_ABANDON: {"namespace", "key", "token", "note"},
	Op_RELEASE: {"namespace", "key", "token", "step", "attempt", "note"},
	Op_SEAL:    {"namespace", "key", "ttl", "token", "note"},
	Op_MARK:    {"namespace", "key", "fingerprint", "step", "ttl", "attempt", "note", "result"},
	Op_REOPEN:  {"namespace", "key", "token", "note"},
}

var names = [...]string{
	Op_CLAIM: "claim", Op_COMMIT: "commit", Op_LOOKUP: "lookup", Op_RENEW: "renew",
	Op_ABANDON: "abandon", Op_RELEASE: "release", Op_SEAL: "seal", Op_MARK: "mark",
	Op_REOPEN: "reopen",
}

// Kinds returns every kind of operation.
func Kinds() []Op_Kind {
	kinds := make([]Op_Kind, 0, len(names)-1)
	for kind := Op_CLAIM; kind.known(); kind++ {
		kinds = append(kinds, kind)
	}
	return kinds
}

// KindNamed returns the kind that the contract calls name.
func KindNamed(name string) (Op_Kind, bool) {
	i := slices.Index(names[:], name)
	return Op_Kind(i), i > 0
}

// KindNames lists the kinds for an error message.
func KindNames() string { return strings.Join(names[1:], ", ") }

// Name returns what the contract calls the kind.
func (k Op_Kind) Name() string { return names[k] }

// Fields returns the names of the fields that the kind takes.
func (k Op_Kind) Fields() []string { return fields[k] }

func (k Op_Kind) known() bool { return k > 0 && int(k) < len(names) }

// fieldSet is a set of the field numbers of [Op].
type fieldSet uint64

func (s fieldSet) has(n protowire.Number) bool { return s&(1<<n) != 0 }

func opFields() protoreflect.FieldDescriptors { return new(Op).ProtoReflect().Descriptor().Fields() }

// allowed is fields by number.
var allowed = sync.OnceValue(func() (sets [len(fields)]fieldSet) {
	for kind, taken := range fields {
		for _, name := range append([]string{"op"}, taken...) {
			sets[kind] |= 1 << opFields().ByName(protoreflect.Name(name)).Number()
		}
	}
	return sets
})
