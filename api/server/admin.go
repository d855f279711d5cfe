package server

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// certificateWarning is how long before a certificate expires the status reports it as a problem.
const certificateWarning = 14 * 24 * time.Hour

func (h *Handler) certificateExpires() (first time.Time) {
	for _, source := range h.opts.Certificates {
		if end := source.Expires(); first.IsZero() || !end.IsZero() && end.Before(first) {
			first = end
		}
	}
	return first
}

func (h *Handler) status(c *call) error {
	status, err := c.admin.Status(c.ctx)
	if err != nil {
		return err
	}
	if end := h.certificateExpires(); !end.IsZero() {
		status.CertificateExpires = end
		if time.Until(end) < certificateWarning {
			status.Problem = strings.TrimPrefix(status.Problem+"; its certificate expires at "+end.Format(time.RFC3339), "; ")
		}
	}
	if g := c.permissions; h.opts.Authenticate != nil {
		status.Caller = &api.Caller{Name: g.Name, Role: string(g.Role), Namespaces: g.Namespaces}
	}
	return c.replyJSON(status)
}

func (h *Handler) hash(c *call) error {
	index, invalid := httpapi.DecodeHashQuery(c.r.URL.RawQuery)
	if invalid != nil {
		return invalid
	}
	ctx, cancel := c.context(0)
	defer cancel()
	go h.watch(ctx, cancel, c.auth)
	hash, err := c.admin.StateHash(ctx, index)
	if err != nil {
		return err
	}
	return c.replyJSON(hash)
}

func members(c *call) error { return c.applyChange(membership.Change{Action: membership.List}) }

func changeMembers(c *call, action membership.Action) error {
	change, err := decode(c, func(body []byte) (membership.Change, *api.Error) { return httpapi.DecodeChange(action, body) })
	if err != nil {
		return err
	}
	return c.applyChange(change)
}

func (c *call) applyChange(change membership.Change) (err error) {
	ctx, cancel := c.context(0)
	defer cancel()
	var reply httpapi.Members
	switch change.Action {
	case membership.List:
		reply.Members, err = c.admin.Members(ctx)
	case membership.Add:
		reply.Members, err = c.admin.AddMember(ctx, change.Name, change.PeerAddress)
	case membership.Move:
		reply.Members, err = c.admin.MoveMember(ctx, change.Name, change.PeerAddress)
	case membership.Remove:
		reply.Members, err = c.admin.RemoveMember(ctx, change.Name)
	}
	if err != nil {
		return err
	}
	if change.Action != membership.List {
		c.applied = api.AppliedUnknown
	}
	return c.replyJSON(reply)
}

func (h *Handler) backup(c *call) error {
	if c.r.Method == http.MethodHead {
		return fault.Invalid("method: a backup has no headers to ask for; use GET")
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go h.watch(ctx, cancel, c.auth)
	c.suspendWriteTimeout()
	w := &backupWriter{call: c, beginning: time.AfterFunc(cmp.Or(c.timeout, math.MaxInt64), cancel)}
	defer w.beginning.Stop()
	_, err := c.admin.Backup(ctx, w)
	if err != nil && c.status != 0 {
		panic(http.ErrAbortHandler) // Breaking the connection tells even curl that the backup is incomplete.
	}
	return err
}

// backupWriter holds the reply's status back until the backup has begun.
type backupWriter struct {
	*call
	beginning *time.Timer // It enforces the caller's timeout until the backup begins.
}

func (b *backupWriter) Write(p []byte) (int, error) {
	if err := b.reauthorize(); err != nil {
		return 0, err
	}
	if b.status != 0 {
		b.allowTransfer()
		return b.w.Write(p)
	}
	b.beginning.Stop()
	b.setHeaders(http.StatusOK)
	b.w.Header().Set("Content-Type", httpapi.BinaryType)
	n, err := b.w.Write(p)
	_ = http.NewResponseController(b.w).Flush() // If this fails, so does the next write.
	return n, err
}
