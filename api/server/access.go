package server

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/fault"
	"github.com/onceward/onceward/internal/mangled"
	"github.com/onceward/onceward/internal/relay"
	"github.com/onceward/onceward/internal/wire"
)

// anybody is what a route needs that takes no token.
const anybody access.Role = ""

// authorize finds out who is calling, before any of the body is read.
func (h *Handler) authorize(c *call, needs access.Role) error {
	if err := checkOrigin(c.r); err != nil {
		return err
	}
	if !h.opts.Insecure && (c.r.TLS == nil || h.opts.Authenticate == nil) && beyondLoopback(c.r) {
		return fault.New(api.Forbidden, "beyond loopback this server needs both TLS and access tokens, or to be told that it is insecure")
	}
	if !h.opts.Insecure && h.opts.Authenticate == nil {
		if err := checkLocal(c.r, needs == anybody || c.r.URL.Path == "/metrics"); err != nil {
			return err
		}
	}
	if c.grant = (access.Grant{Role: access.Admin, AllNamespaces: true}); h.opts.Authenticate == nil || needs == anybody {
		return nil
	}
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return fault.New(api.Unauthorized, "this store needs an access token, as Authorization: Bearer")
	}
	var known bool
	if c.grant, known = h.opts.Authenticate(token); !known {
		if mangled.Quoted(token) {
			return fault.New(api.Unauthorized, "the access token has quotes around it, which are no part of a token; remove them")
		}
		return fault.New(api.Unauthorized, "this node does not know that access token")
	}
	if !c.grant.Role.Includes(needs) || needs == access.Admin && !c.grant.AllNamespaces {
		return c.lacksRole(needs)
	}
	return nil
}

func beyondLoopback(r *http.Request) bool {
	local, ok := localAddr(r)
	return ok && !local.IP.IsLoopback()
}

func (c *call) lacksRole(needed access.Role) *api.Error {
	return fault.New(api.Forbidden, "the access token of %.64q has the role %s, and this needs %s", c.grant.Name, c.grant.Role, needed)
}

// permit checks one operation against the caller's grant.
func (c *call) permit(op api.Op) *api.Error {
	lookup, reads := op.(api.Lookup)
	switch {
	case !reads && !c.grant.Role.Includes(access.Write):
		return c.lacksRole(access.Write)
	case c.grant.AllNamespaces, lookup.Key == relay.ReadyKey:
		return nil
	}
	return c.permitNamespace(wire.NamespaceOf(op))
}

func (c *call) permitList(list api.List) *api.Error {
	if list.AllNamespaces && !c.grant.AllNamespaces {
		return fault.New(api.Forbidden, "the access token of %.64q is not for all namespaces; name one of %q", c.grant.Name, c.grant.Namespaces)
	}
	return c.permitNamespace(list.Namespace)
}

func (c *call) permitNamespace(namespace string) *api.Error {
	if namespace = cmp.Or(namespace, api.DefaultNamespace); !c.grant.Covers(namespace) {
		return fault.New(api.Forbidden, "the access token of %.64q is not for the namespace %.128q", c.grant.Name, namespace)
	}
	return nil
}
