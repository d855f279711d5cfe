package once_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
)

func consume(ctx context.Context, store *api.Store, m Message) {
	op := once.Op{Namespace: "shipments", Key: m.ID, Input: m.Body, TTL: 15 * 24 * time.Hour, Detach: true}
	_, err := once.Do(ctx, store, op, func(ctx context.Context) (struct{}, error) {
		err := ship(ctx, m.Body)
		if errors.Is(err, ErrWarehouseClosed) {
			err = once.DidNotRun(err)
		}
		return struct{}{}, err
	})
	switch once.CodeOf(err) {
	case "", once.NotKept: // done, now or before
		m.Ack()
	case once.NotRun, once.InProgress, once.Unavailable: // not done yet
		m.Requeue()
	case once.Unrecorded, once.Fenced: // done but not recorded; the next delivery learns how it ended
		m.Requeue()
	default: // in doubt, failed for good, or another message under this id
		m.DeadLetter(err)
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
	// requeued
	// shipped {"order":7}
	// acknowledged
	// acknowledged
}

type Message struct {
	ID   string
	Body []byte
}

func (Message) Ack()                 { fmt.Println("acknowledged") }
func (Message) Requeue()             { fmt.Println("requeued") }
func (Message) DeadLetter(err error) { fmt.Println("set aside:", err) }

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
