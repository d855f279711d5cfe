package server

import (
	"cmp"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// permissions are what a caller may do. Each method returns the refusal, if there is one.
type permissions struct{ access.Grant }

func (p permissions) permitRole(needed access.Role) *api.Error {
	if !p.Role.Includes(needed) || needed == access.Admin && !p.AllNamespaces {
		return fault.New(api.Forbidden, "the access token of %.64q has the role %s, and this needs %s", p.Name, p.Role, needed)
	}
	return nil
}

func (p permissions) permitOp(op api.Op) *api.Error {
	f, needed := wire.Flatten(op), access.Write
	switch {
	case f.Kind == wire.Op_LOOKUP && f.Key == relay.ReadyKey:
		return nil
	case f.Kind == wire.Op_LOOKUP:
		needed = access.Read
	case f.Kind.AdminOnly():
		needed = access.Admin
	}
	if refusal := p.permitRole(needed); refusal != nil || p.AllNamespaces {
		return refusal
	}
	return p.permitNamespace(f.Namespace)
}

func (p permissions) permitList(list api.List) *api.Error {
	if list.AllNamespaces && !p.AllNamespaces {
		return fault.New(api.Forbidden, "the access token of %.64q is not for all namespaces; name one of %q", p.Name, p.Namespaces)
	}
	return p.permitNamespace(list.Namespace)
}

func (p permissions) permitNamespace(namespace string) *api.Error {
	namespace = cmp.Or(namespace, api.DefaultNamespace)
	if !p.Covers(namespace) {
		return fault.New(api.Forbidden, "the access token of %.64q is not for the namespace %.128q", p.Name, namespace)
	}
	return nil
}
