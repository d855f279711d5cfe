package pipeline

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine/internal/rules"
	"github.com/onceward/onceward/engine/internal/state"
	"github.com/onceward/onceward/internal/base/duration"
	"github.com/onceward/onceward/internal/base/scopes"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/wire"
)

// Request answers a prepared [api.Request].
func (p *Pipeline) Request(ctx context.Context, request api.Request) (any, error) {
	if err := p.requireVersion(rules.Version2); err != nil {
		return nil, err
	}
	switch r := request.(type) {
	case api.History:
		return readNow(ctx, p, func() (api.EventPage, error) { return p.Machine.History(r) })
	case api.Namespaces:
		return readNow(ctx, p, func() (api.NamespacePage, error) { return p.Machine.Namespaces(r) })
	case api.Events:
		return runInSlot(ctx, p, p.listing, func(context.Context) (api.EventPage, error) { return p.events(r) })
	case api.SetPolicy:
		return p.setPolicy(ctx, r)
	case api.Move:
		return p.move(ctx, r)
	case api.RedactMany:
		return p.redactMany(ctx, r)
	case api.Purge:
		return p.purge(ctx, r)
	case api.Scrub:
		return p.scrub(ctx, r)
	}
	return nil, fault.Invalid("request: %T is not one; pass it by value", request)
}

// events logs nothing, so that a reader who follows a quiet store causes no writes.
func (p *Pipeline) events(query api.Events) (api.EventPage, error) {
	now, err := p.Log.Now()
	if err == nil {
		err = p.Log.Confirm()
	}
	if err != nil {
		return api.EventPage{}, err
	}
	return p.Machine.Events(query, now)
}

func (p *Pipeline) setPolicy(ctx context.Context, r api.SetPolicy) (api.Namespace, error) {
	task := &wire.Task{Kind: wire.Task_SET_POLICY, Namespace: r.Namespace}
	var settings []string
	count := func(name string, n *int64) *int64 {
		if n != nil {
			settings = append(settings, fmt.Sprint(name, "=", *n))
		}
		return n
	}
	micros := func(name string, d *time.Duration) *int64 {
		if d == nil {
			return nil
		}
		settings = append(settings, name+"="+duration.Format(*d))
		return new(d.Microseconds())
	}
	task.MaxBytes, task.MaxTtl = count("max_bytes", r.MaxBytes), micros("max_ttl", r.MaxTTL)
	task.MaxOpen, task.Rate = count("max_open", r.MaxOpen), count("rate", r.Rate)
	if r.History != "" {
		task.KeepAll, settings = new(r.History == api.HistoryAll), append(settings, "history="+string(r.History))
	}
	task.KeepHistory = micros("keep_history", r.KeepHistory)
	task.Note = strings.Join(settings, " ")
	if err := p.do(ctx, task); err != nil {
		return api.Namespace{}, err
	}
	page, err := readNow(ctx, p, func() (api.NamespacePage, error) {
		return p.Machine.Namespaces(api.Namespaces{Namespace: r.Namespace})
	})
	if err != nil {
		return api.Namespace{}, fault.With(err, api.AppliedUnknown)
	}
	return page.Namespaces[0], nil
}

func (p *Pipeline) selectKeys(ctx context.Context, s state.Selection) (state.Selected, error) {
	return readNow(ctx, p, func() (state.Selected, error) { return p.Machine.Select(s) })
}

// redactMany sends ordinary operations, so that it gets only its namespace's share of the queue.
func (p *Pipeline) redactMany(ctx context.Context, r api.RedactMany) (api.Erased, error) {
	selection := state.Selection{Namespace: r.Namespace, Prefix: r.Prefix, Cursor: r.Cursor}
	if r.Scope != "" {
		selection.Scopes = scopes.PrefixesOf(r.Scope)
	}
	found, err := p.selectKeys(ctx, selection)
	if err == nil { // To find nothing in a stale copy must not pass for an erasure.
		err = p.Machine.Serves(rules.Name{Namespace: r.Namespace})
	}
	if err != nil || len(found.Keys) == 0 {
		return found.Erased, err
	}
	ops := make([]api.Op, len(found.Keys))
	for i, key := range found.Keys {
		ops[i] = api.Redact{Namespace: r.Namespace, Key: key, Actor: p.actorOf(ctx)}
	}
	results, err := p.log(ctx, ops)
	if i := slices.IndexFunc(results, func(r api.Result) bool { return r.Err != nil }); i >= 0 {
		err = fault.With(results[i].Err, api.AppliedUnknown)
	}
	return found.Erased, err
}

func (p *Pipeline) purge(ctx context.Context, r api.Purge) (api.Erased, error) {
	selection := state.Selection{Namespace: r.Namespace, Cursor: r.Cursor, Purge: true}
	if r.Cursor == "" {
		_, err := p.doIfAllowed(ctx, &wire.Task{Kind: wire.Task_BEGIN_PURGE, Namespace: r.Namespace})
		if err == nil {
			p.Logger.Warn("a purge has begun", "namespace", r.Namespace, "actor", p.actorOf(ctx))
		}
		return api.Erased{Next: selection.Start()}, err
	}
	found, err := p.selectKeys(ctx, selection)
	if err == nil && len(found.Keys) > 0 {
		err = p.do(ctx, &wire.Task{Kind: wire.Task_PURGE, Namespace: r.Namespace, Keys: found.Keys})
	}
	return found.Erased, err
}

// Silent is what [Config.Scrubbed] gives for a node that does not answer.
const Silent = math.MaxUint64

func (p *Pipeline) scrub(ctx context.Context, r api.Scrub) (api.Scrubbed, error) {
	var err error
	if r.Index == 0 {
		err = p.do(ctx, &wire.Task{Kind: wire.Task_SCRUB})
	} else if _, err = p.Log.Now(); err == nil && r.Index > p.Machine.Position().ScrubIndex {
		err = fault.Invalid("index: %d is not that of a scrub", r.Index)
	}
	if err != nil {
		return api.Scrubbed{}, err
	}
	reply := api.Scrubbed{Index: r.Index}
	if r.Index == 0 {
		reply.Index = p.Machine.Position().ScrubIndex
	}
	for name, scrubbed := range p.Scrubbed(ctx) {
		switch {
		case scrubbed == Silent:
			reply.Silent = append(reply.Silent, name)
		case scrubbed >= reply.Index:
			reply.Done = append(reply.Done, name)
		default:
			reply.Busy = append(reply.Busy, name)
		}
	}
	for _, names := range [][]string{reply.Done, reply.Busy, reply.Silent} {
		slices.Sort(names)
	}
	if len(reply.Busy) > 0 { // After a restart, Raft takes no snapshot until it has applied an entry.
		_ = p.Tick(ctx) // The next call tries again.
	}
	if ctx.Err() != nil { // The nodes that seem silent were not given their time.
		return api.Scrubbed{}, fault.Ended(ctx, api.AppliedUnknown)
	}
	return reply, nil
}
