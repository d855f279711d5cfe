package demo

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"

	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/engine"
)

func (d *demo) withoutStore(ctx context.Context, order string) error {
	return d.payAndRetry(ctx, &d.bank, order)
}

func (d *demo) withStore(ctx context.Context, order string) (err error) {
	store, err := engine.Open(filepath.Join(d.dir, "bank-store"), engine.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	guard, err := oncehttp.New(store, oncehttp.Options{Namespace: "bank", Scope: oncehttp.SingleTenant})
	if err != nil {
		return err
	}
	return d.payAndRetry(ctx, guard.Wrap(&d.bank), order)
}

// payAndRetry is the agent of the first two scenes. It sends an idempotency key in both, but only
// the second has middleware that reads it.
func (d *demo) payAndRetry(ctx context.Context, server http.Handler, order string) error {
	return withServer(losingFirstReply(server), func(url string) error {
		made, err := pay(ctx, &oncehttp.Transport{Base: reporter{d}}, url, charge{Order: order, Cents: price})
		if err == nil {
			d.say("agent", "paid %s with %s", order, made.ID)
		}
		return err
	})
}

// reporter is a transport that prints the outcome of each request.
type reporter struct{ *demo }

func (r reporter) RoundTrip(request *http.Request) (*http.Response, error) {
	resp, err := direct.RoundTrip(request)
	switch {
	case err != nil:
		r.say("agent", "%s %s: no reply (%v)", request.Method, request.URL.Path, err)
	case resp.Header.Get(oncehttp.ReplayedHeader) == "true":
		r.say("agent", "%s %s: %s, replayed from the store", request.Method, request.URL.Path, resp.Status)
	default:
		r.say("agent", "%s %s: %s", request.Method, request.URL.Path, resp.Status)
	}
	return resp, err
}
