package server

import (
	"cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// grant is what a caller may do. Each method returns the refusal, if there is one.
type grant struct{ access.Grant }

func (g grant) permitRole(needed access.Role) *api.Error {
	if !g.Role.Includes(needed) || needed == access.Admin && !g.AllNamespaces {
		return fault.New(api.Forbidden, "the access token of %.64q has the role %s, and this needs %s", g.Name, g.Role, needed)
	}
	return nil
}

func (g grant) permitOp(op api.Op) *api.Error {
	f, needed := wire.Flatten(op), access.Write
	switch {
	case f.Kind == wire.Op_LOOKUP && f.Key == relay.ReadyKey:
		return nil
	case f.Kind == wire.Op_LOOKUP:
		needed = access.Read
	case f.Kind.AdminOnly():
		needed = access.Admin
	}
	if refusal := g.permitRole(needed); refusal != nil || g.AllNamespaces {
		return refusal
	}
	return g.permitNamespace(f.Namespace)
}

func (g grant) permitList(list api.List) *api.Error {
	if list.AllNamespaces && !g.AllNamespaces {
		return fault.New(api.Forbidden, "the access token of %.64q is not for all namespaces; name one of %q", g.Name, g.Namespaces)
	}
	return g.permitNamespace(list.Namespace)
}

func (g grant) permitNamespace(namespace string) *api.Error {
	namespace = cmp.Or(namespace, api.DefaultNamespace)
	if !g.Covers(namespace) {
		return fault.New(api.Forbidden, "the access token of %.64q is not for the namespace %.128q", g.Name, namespace)
	}
	return nil
}
