package server

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/mangled"
	"github.com/onceward/onceward/internal/base/names"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// anybody is the role of a route that needs no token.
const anybody access.Role = ""

// anonymous is the actor of a call that anybody could have made. No grant in a file can have that name.
const anonymous = "(anonymous)"

// recheckInterval is how long a call that waits can outlive its token.
const recheckInterval = time.Second

// authorization holds what is needed to check a call's token again. A token can be removed or
// narrowed while its call is under way, so the call is checked after each wait: when its body has
// arrived, and before anything is written to the caller.
type authorization struct {
	authenticate func(token string) (access.Grant, bool) // It is nil if the call needs no token.
	token        string

	// These record what the call has asked for so far. The token must still permit all of it.
	role access.Role
	ops  []api.Op
	list *api.List
}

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
	if h.opts.Authenticate != nil && needs != anybody {
		scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
		token = strings.TrimSpace(token)
		if !strings.EqualFold(scheme, "Bearer") || token == "" {
			return fault.New(api.Unauthorized, "this store needs an access token, as Authorization: Bearer")
		}
		c.auth = authorization{authenticate: h.opts.Authenticate, token: token, role: needs}
	}
	err := c.reauthorize()
	c.ctx = relay.WithActor(c.ctx, h.actorOf(c))
	return err
}

// actorOf returns the name that the call's writes have in the history.
func (h *Handler) actorOf(c *call) relay.Actor {
	switch {
	case relay.IsPeer(c.ctx): // A batch has no header, because each of its operations names its own.
		return relay.Actor{Name: c.r.Header.Get(httpapi.ActorHeader)}
	case h.opts.Authenticate != nil:
		return relay.Actor{Name: names.Clean(cmp.Or(c.permissions.Name, anonymous), api.MaxActorBytes), Known: true}
	case h.opts.Insecure:
		return relay.Actor{Name: anonymous, Known: true}
	}
	return relay.Actor{Known: true}
}

func beyondLoopback(r *http.Request) bool {
	local, ok := localAddr(r)
	return ok && !local.IP.IsLoopback()
}

// check returns the token's permissions as they are now, if they still permit the call.
func (a *authorization) check() (permissions, *api.Error) {
	if a.authenticate == nil {
		return permissions{access.Grant{Role: access.Admin, AllNamespaces: true}}, nil
	}
	found, known := a.authenticate(a.token)
	switch {
	case !known && mangled.Quoted(a.token):
		return permissions{}, fault.New(api.Unauthorized, "the access token has quotes around it, which are no part of a token; remove them")
	case !known:
		return permissions{}, fault.New(api.Unauthorized, "this node does not know that access token")
	}
	p := permissions{found}
	refusal := p.permitRole(a.role)
	for _, op := range a.ops {
		refusal = cmp.Or(refusal, p.permitOp(op))
	}
	if a.list != nil {
		refusal = cmp.Or(refusal, p.permitList(*a.list))
	}
	return p, refusal
}

// reauthorize brings the call's permissions up to date, or returns why the call must end.
func (c *call) reauthorize() error {
	var refusal *api.Error
	c.permissions, refusal = c.auth.check()
	if refusal != nil {
		return fault.With(refusal, cmp.Or(c.applied, api.AppliedNo))
	}
	return nil
}

// watch cancels a long call when the handler drains, or when the token no longer
// permits the call. It does so until ctx ends.
func (h *Handler) watch(ctx context.Context, cancel context.CancelFunc, auth authorization) {
	defer context.AfterFunc(h.serving, cancel)()
	backoff.Every(ctx, recheckInterval, nil, func() {
		if _, refusal := auth.check(); refusal != nil {
			cancel()
		}
	})
}
