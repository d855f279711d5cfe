package once_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

type Order struct {
	ID, Symbol string
	Quantity   int
}

type Fill struct{ BrokerID string }

func route(ctx context.Context, store *api.Store, broker *Broker, order Order) (once.Result[Fill], error) {
	submit := func(ctx context.Context) (Fill, error) {
		grant, _ := once.GrantFrom(ctx)
		fill, err := broker.Submit(ctx, grant.DownstreamKey(), order)
		switch {
		case errors.Is(err, ErrThrottled):
			return fill, once.Transient(err)
		case errors.Is(err, ErrRejected):
			return fill, once.Final(err)
		}
		return fill, err // a timeout leaves the order in doubt
	}
	ask := func(ctx context.Context, _ api.Record) (Fill, error) {
		grant, _ := once.GrantFrom(ctx)
		fill, err := broker.Find(ctx, grant.DownstreamKey())
		if errors.Is(err, ErrUnknownOrder) {
			return fill, once.DidNotRun(err)
		}
		return fill, err
	}
	return once.Do(ctx, store, once.Op{
		Step:    order.ID + "/submit",
		Input:   order,
		Note:    fmt.Sprintf("%d %s", order.Quantity, order.Symbol),
		Timeout: 5 * time.Second,
		Detach:  true,
		Retries: 3,
		Settle:  2 * time.Minute,
	}, submit, once.Reconcile(ask))
}

// An order router submits an order once, though the broker's reply is lost and the
// order shows only later.
func Example_orderRouter() {
	store, done := exampleStore()
	defer done()
	broker := &Broker{inTransit: map[string]Fill{}}

	try := func() {
		routed, err := route(context.Background(), store, broker, Order{ID: "order-7", Symbol: "ACME", Quantity: 100})
		fmt.Printf("%q, code: %q\n", routed.Value.BrokerID, once.CodeOf(err))
	}
	try()
	try()
	broker.book = broker.inTransit
	try()
	// Output:
	// submitted
	// "", code: "in_doubt"
	// "", code: "in_doubt"
	// "B-1", code: ""
}

var (
	ErrThrottled    = errors.New("too many orders")
	ErrRejected     = errors.New("rejected")
	ErrUnknownOrder = errors.New("unknown order")
)

// Broker takes each order, and loses its reply.
type Broker struct{ inTransit, book map[string]Fill }

func (b *Broker) Submit(_ context.Context, clientOrderID string, _ Order) (Fill, error) {
	fmt.Println("submitted")
	b.inTransit[clientOrderID] = Fill{BrokerID: "B-1"}
	return Fill{}, context.DeadlineExceeded
}

func (b *Broker) Find(_ context.Context, clientOrderID string) (Fill, error) {
	if fill, ok := b.book[clientOrderID]; ok {
		return fill, nil
	}
	return Fill{}, ErrUnknownOrder
}
