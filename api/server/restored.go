package server

import (
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

func resume(c *call) error {
	_, err := decode(c, func(body []byte) (any, *api.Error) { return nil, httpapi.DecodeNothing("resume", body) })
	if err != nil {
		return err
	}
	ctx, cancel := c.context(0)
	defer cancel()
	if err := c.admin.Resume(ctx); err != nil {
		return err
	}
	c.applied = api.AppliedUnknown
	return c.replyJSON(struct{}{})
}

// checkSeen refuses the request if its caller has seen a write that this store has forgotten. The
// store is then an old copy; see [api.Admin.Remembers].
func (c *call) checkSeen() error {
	text := c.r.Header.Get(httpapi.SeenHeader)
	if text == "" {
		return nil
	}
	seen, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return fault.Invalid("%s: must be the updated_at of a record, such as 2026-01-02T15:04:05.123456Z", httpapi.SeenHeader)
	}
	ctx, release := c.briefContext()
	defer release()
	return fault.OfRead(c.admin.Remembers(ctx, seen))
}
