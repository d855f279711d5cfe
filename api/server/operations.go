package server

import (
	"mime"
	"net/http"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

func (h *Handler) operation(c *call, kind wire.Op_Kind) error {
	op, err := decode(c, func(body []byte) (api.Op, *api.Error) { return httpapi.DecodeOp(kind, body) })
	if err != nil {
		return err
	}
	return h.answer(c, op)
}

func (h *Handler) lookupByQuery(c *call) error {
	op, invalid := httpapi.DecodeLookupQuery(c.r.URL.RawQuery)
	if invalid != nil {
		return invalid
	}
	return h.answer(c, op)
}

func (h *Handler) answer(c *call, op api.Op) error {
	if refusal := c.permissions.permitOp(op); refusal != nil {
		return refusal
	}
	ops := []api.Op{op}
	c.auth.ops = ops
	lookup, waits := wire.Waiting(ops)
	ctx, cancel := c.briefContext()
	if waits {
		ctx, cancel = c.context(lookup.Wait)
		go h.watch(ctx, cancel, c.auth)
	}
	defer cancel()
	answer, err := h.store.Do(ctx, op)
	if waits {
		c.work.transfers.Pass(0) // Thousands of waits can end together, so even small replies are paced.
	}
	if err != nil {
		if waits && h.serving.Err() != nil && fault.Transient(err) {
			return shuttingDown()
		}
		return err
	}
	c.executed(ops)
	if err := c.share(0, &answer.Record); err != nil {
		return err
	}
	size, err := c.reserve(1, func(int) *api.Record { return &answer.Record })
	if err != nil {
		return err
	}
	return c.encodeReply(httpapi.OutcomeStatus(answer.Outcome), httpapi.JSONType, size, func() [][]byte {
		return httpapi.EncodeAnswer(answer, func() httpapi.Encoded { return c.encoded(0, answer.Record.Result) })
	})
}

// executed records that ops have had their effect, even if the reply now fails.
func (c *call) executed(ops []api.Op) {
	if !wire.ReadOnly(ops) {
		c.applied = api.AppliedUnknown
	}
}

func (h *Handler) batch(c *call) error {
	mediaType := c.r.Header.Get("Content-Type")
	if mediaType != wire.ContentType {
		mediaType, _, _ = mime.ParseMediaType(mediaType)
	}
	parse := wire.DecodeBatch
	if mediaType != wire.ContentType {
		mediaType, parse = httpapi.JSONType, httpapi.DecodeBatch
	} else {
		relay.SetMerged(c.ctx) // The Go client and the followers send these.
	}
	requests, err := decode(c, func(body []byte) ([]wire.Request, *api.Error) {
		requests, err := parse(body)
		if err != nil {
			return nil, fault.From(err)
		}
		return requests, nil
	})
	if err != nil {
		return err
	}
	results, err := h.execute(c, requests)
	for i := 0; i < len(results) && err == nil && mediaType == httpapi.JSONType; i++ {
		err = c.share(i, &results[i].Record)
	}
	if err != nil {
		return err
	}
	size, err := c.reserve(len(results), func(i int) *api.Record { return &results[i].Record })
	if err != nil {
		return err
	}
	return c.encodeReply(http.StatusOK, mediaType, size, func() [][]byte {
		if mediaType == wire.ContentType {
			if c.r.Header.Get(httpapi.PreferHeader) != httpapi.Minimal {
				requests = nil
			}
			return [][]byte{wire.EncodeResults(results, requests)}
		}
		return httpapi.EncodeResults(results, func(i int) httpapi.Encoded { return c.encoded(i, results[i].Record.Result) })
	})
}

// execute runs the requests that could be read and are permitted, and leaves the errors
// of the others in their places.
func (h *Handler) execute(c *call, requests []wire.Request) ([]api.Result, error) {
	ops := make([]api.Op, 0, len(requests))
	for i := range requests {
		request := &requests[i]
		if request.Err == nil {
			request.Err = c.permissions.permitOp(request.Op)
		}
		if request.Err == nil {
			ops = append(ops, request.Op)
		}
	}
	c.auth.ops = ops
	ctx, release := c.briefContext()
	defer release()
	results, err := h.store.Batch(ctx, ops...)
	if err != nil {
		return nil, err
	}
	c.executed(ops)
	for i, request := range requests {
		if request.Err != nil {
			results = slices.Insert(results, i, api.Result{Err: request.Err})
		}
	}
	return results, nil
}

func (h *Handler) list(c *call) error {
	list, err := decode(c, httpapi.DecodeList)
	if err != nil {
		return err
	}
	if refusal := c.permissions.permitList(list); refusal != nil {
		return refusal
	}
	c.auth.list = &list
	ctx, cancel := c.context(0)
	defer cancel()
	page, err := h.store.List(ctx, list)
	if err != nil {
		return err
	}
	size, err := c.reserve(len(page.Records), func(i int) *api.Record { return &page.Records[i] })
	if err != nil {
		return err
	}
	return c.encodeReply(http.StatusOK, httpapi.JSONType, size, func() [][]byte { return [][]byte{httpapi.Marshal(httpapi.PageOf(page))} })
}
