package server

import (
	"mime"
	"net/http"
	"slices"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
	"github.com/onceward/onceward/internal/proto/wire"
)

func (h *Handler) operation(c *call, kind wire.Op_Kind) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	op, invalid := httpapi.DecodeOp(kind, body)
	if invalid != nil {
		return invalid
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
	ctx, cancel := c.context(max(lookup.Wait, 0))
	defer cancel()
	if waits {
		go h.watch(ctx, cancel, c.auth)
	}
	answer, err := h.store.Do(ctx, op)
	if err != nil {
		if waits && h.serving.Err() != nil && fault.Transient(err) {
			return shuttingDown()
		}
		return err
	}
	if err := c.executed(ops, api.Result{Answer: answer}); err != nil {
		return err
	}
	return c.replyJSON(httpapi.OutcomeStatus(answer.Outcome), httpapi.AnswerOf(answer))
}

// executed records that ops have had their effect, even if the reply now fails, and reserves the
// memory for that reply.
func (c *call) executed(ops []api.Op, results ...api.Result) error {
	if !wire.ReadOnly(ops) {
		c.applied = api.AppliedUnknown
	}
	size := 0
	for i := range results {
		size += bulk(&results[i].Record)
	}
	return c.reserve(size)
}

func (h *Handler) batch(c *call) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	mediaType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	decode := httpapi.DecodeBatch
	if mediaType == wire.ContentType {
		decode = wire.DecodeBatch
	}
	requests, err := decode(body)
	if err != nil {
		return err
	}
	results, err := h.execute(c, requests)
	if err != nil {
		return err
	}
	if mediaType == wire.ContentType {
		return c.reply(http.StatusOK, wire.ContentType, wire.EncodeResults(results))
	}
	return c.replyJSON(http.StatusOK, httpapi.ResultsOf(results))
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
	ctx, cancel := c.context(0)
	defer cancel()
	results, err := h.store.Batch(ctx, ops...)
	if err == nil {
		err = c.executed(ops, results...)
	}
	if err != nil {
		return nil, err
	}
	for i, request := range requests {
		if request.Err != nil {
			results = slices.Insert(results, i, api.Result{Err: request.Err})
		}
	}
	return results, nil
}

func (h *Handler) list(c *call) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	list, invalid := httpapi.DecodeList(body)
	if invalid == nil {
		invalid = c.permissions.permitList(list)
	}
	if invalid != nil {
		return invalid
	}
	c.auth.list = &list
	ctx, cancel := c.context(0)
	defer cancel()
	page, err := h.store.List(ctx, list)
	if err != nil {
		return err
	}
	size := 0
	for i := range page.Records {
		size += bulk(&page.Records[i])
	}
	if err := c.reserve(size); err != nil {
		return err
	}
	return c.replyJSON(http.StatusOK, httpapi.PageOf(page))
}
