package server

import (
	"context"
	"net/http"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/listing"
)

func (h *Handler) request(c *call, kind httpapi.RequestKind) error {
	request, err := decode(c, kind.Decode)
	if err != nil {
		return err
	}
	if err := c.permit(request); err != nil {
		return err
	}
	ctx, cancel := c.context(0)
	defer cancel()
	reply, err := h.store.Request(ctx, request)
	if err != nil {
		return err
	}
	if kind.Writes {
		c.applied = api.AppliedUnknown
	}
	page, _ := reply.(api.EventPage)
	return c.encodeReply(http.StatusOK, httpapi.JSONType, sizeOfEvents(page), func() [][]byte { return [][]byte{httpapi.Marshal(reply)} })
}

func sizeOfEvents(page api.EventPage) (size int) {
	const overhead = 256
	for _, e := range page.Events {
		size += overhead + len(e.Key) + len(e.Step) + len(e.Note)
	}
	return size
}

// permit checks that the token covers the namespaces that a request concerns. Its route has checked the
// role, and an admin has every namespace.
func (c *call) permit(request api.Request) error {
	switch r := request.(type) {
	case api.History:
		c.auth.list = &api.List{Namespace: r.Namespace}
	case api.RedactMany:
		c.auth.list = &api.List{Namespace: r.Namespace}
	case api.Events:
		c.auth.list = &api.List{Namespace: r.Namespace, AllNamespaces: r.Namespace == ""}
	case api.Namespaces:
		c.auth.list = &api.List{Namespace: r.Namespace, AllNamespaces: r.Namespace == ""}
	}
	return c.reauthorize()
}

// events streams events as JSON Lines. An error after the first page becomes the last line, and the
// connection is then broken, so that a reader who looks at neither cannot take it for the end.
func (h *Handler) events(c *call) error {
	query, follow, invalid := httpapi.DecodeEventsQuery(c.r.URL.RawQuery)
	if invalid != nil {
		return invalid
	}
	if err := c.permit(query); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go h.watch(ctx, cancel, c.auth)
	c.suspendWriteTimeout()
	err := listing.EachEvent(ctx, h.store, &query, follow && c.r.Method == http.MethodGet, c.writeEvents)
	if err == nil || c.status == 0 {
		return err
	}
	if refusal := c.reauthorize(); refusal != nil {
		err = refusal
	} else if h.serving.Err() != nil {
		err = shuttingDown()
	}
	_ = c.writeLines(httpapi.Marshal(httpapi.Result{Error: new(httpapi.ProblemOf(fault.From(err)))}))
	panic(http.ErrAbortHandler)
}

func (c *call) writeEvents(page api.EventPage) error {
	var lines []byte
	if err := c.reauthorize(); err != nil {
		return err
	}
	size := sizeOfEvents(page)
	if err := c.hold(size*encodingFactor, maxReplyBytes); err != nil {
		return err
	}
	defer func() { _ = c.hold(-size*encodingFactor, 0) }()
	err := c.compute(size, func() {
		for _, e := range page.Events {
			lines = append(lines, httpapi.Marshal(e)...)
		}
	})
	if err != nil {
		return err
	}
	return c.writeLines(lines)
}

func (c *call) writeLines(lines []byte) error {
	if c.status == 0 {
		c.setHeaders(http.StatusOK)
		c.w.Header().Set("Content-Type", httpapi.LinesType)
	}
	c.allowTransfer()
	defer c.suspendWriteTimeout()
	if _, err := c.w.Write(lines); err != nil {
		return err
	}
	_ = http.NewResponseController(c.w).Flush() // If this fails, so does the next write.
	return nil
}
