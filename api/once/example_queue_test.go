package once_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

func shipmentOp(m Message) once.Op {
	return once.Op{Namespace: "shipments", Key: m.ID, Input: m.Body, TTL: 15 * 24 * time.Hour, Detach: true}
}

func handle(ctx context.Context, m Message) (struct{}, error) {
	err := ship(ctx, m.Body)
	if errors.Is(err, ErrWarehouseClosed) {
		err = once.DidNotRun(err)
	}
	return struct{}{}, err
}

func answerQueue(m Message, err error) {
	switch once.CodeOf(err) {
	case "", once.NotKept: // done, now or before
		m.Ack()
	case once.NotRun, once.InProgress, once.Unavailable: // not done yet
		m.Requeue()
	case once.Unrecorded, once.Fenced: // done but not recorded; the next delivery learns how it ended
		m.Requeue()
	case once.InDoubt: // it may yet have to run, once a reconciler or an operator has settled it
		m.RequeueAfter(time.Minute)
	default: // failed for good, or another message under this id
		m.DeadLetter(err)
	}
}

func consume(ctx context.Context, store *api.Store, m Message) {
	_, err := once.Do(ctx, store, shipmentOp(m), func(ctx context.Context) (struct{}, error) { return handle(ctx, m) })
	answerQueue(m, err)
}

func consumeBatch(ctx context.Context, store *api.Store, batch []Message) {
	for m, outcome := range once.DoEach(ctx, store, batch, once.DefaultWindow, shipmentOp, handle) {
		answerQueue(m, outcome.Err)
	}
}

// A queue consumer turns three deliveries into one shipment.
func Example_queueConsumer() {
	store, done := exampleStore()
	defer done()

	for delivery := range 3 {
		warehouseOpen = delivery > 0
		consume(context.Background(), store, Message{ID: "msg-1041", Body: []byte(`{"order":7}`)})
	}
	// Output:
	// requeued msg-1041
	// shipped {"order":7}
	// acknowledged msg-1041
	// acknowledged msg-1041
}

// A batch has two orders, one of which the producer sent twice.
func ExampleDoEach() {
	store, done := exampleStore()
	defer done()

	warehouseOpen = true
	consumeBatch(context.Background(), store, []Message{
		{ID: "msg-1041", Body: []byte(`{"order":7}`)},
		{ID: "msg-1042", Body: []byte(`{"order":8}`)},
		{ID: "msg-1041", Body: []byte(`{"order":7}`)},
	})
	// Unordered output:
	// shipped {"order":7}
	// shipped {"order":8}
	// acknowledged msg-1041
	// acknowledged msg-1042
	// acknowledged msg-1041
}

type Message struct {
	ID   string
	Body []byte
}

func (m Message) Ack()                         { fmt.Println("acknowledged", m.ID) }
func (m Message) Requeue()                     { fmt.Println("requeued", m.ID) }
func (m Message) RequeueAfter(d time.Duration) { fmt.Println("put off", m.ID, "for", d) }
func (m Message) DeadLetter(err error)         { fmt.Println("set aside", m.ID, "because", err) }

var (
	ErrWarehouseClosed = errors.New("the warehouse is closed")
	warehouseOpen      bool
)

func ship(_ context.Context, order []byte) error {
	if !warehouseOpen {
		return ErrWarehouseClosed
	}
	fmt.Printf("shipped %s\n", order)
	return nil
}
