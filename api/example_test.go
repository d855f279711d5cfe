package api_test

import (
	"context"
	"fmt"
	"os"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

func exampleStore() (store *api.Store, done func()) {
	dir, _ := os.MkdirTemp("", "onceward")
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		panic(err)
	}
	return store, func() {
		_ = store.Close()
		_ = os.RemoveAll(dir)
	}
}

// The step catches a caller that makes up a new key for each try.
func ExampleStore_Claim_step() {
	store, done := exampleStore()
	defer done()

	for _, key := range []string{"first-try", "second-try"} {
		answer, _ := store.Claim(context.Background(), api.Claim{Key: key, Step: "order-7/pay"})
		fmt.Println(answer.Outcome, answer.Record.Key)
	}
	// Output:
	// claimed first-try
	// step_held first-try
}

// A record in doubt is taken over, checked downstream, and settled.
func ExampleStore_Claim_takeover() {
	store, done := exampleStore()
	defer done()
	ctx := context.Background()

	first, _ := store.Claim(ctx, api.Claim{Key: "pay-7", Note: "look for order 7 at the bank"})
	_, _ = store.Abandon(ctx, api.Abandon{Key: "pay-7", Token: first.Record.Token}) // the bank timed out

	retry, _ := store.Claim(ctx, api.Claim{Key: "pay-7"})
	fmt.Printf("%s: %s\n", retry.Outcome, retry.Record.Note)

	taken, _ := store.Claim(ctx, api.Claim{Key: "pay-7", Takeover: retry.Record.Token})
	settled, _ := store.Commit(ctx, api.Commit{Key: "pay-7", Token: taken.Record.Token, Result: []byte("ch_1")})
	fmt.Println(taken.Outcome, settled.Record.State)
	// Output:
	// in_doubt: look for order 7 at the bank
	// claimed committed
}

// A queue consumer drops duplicates, many at a time.
func ExampleStore_Batch() {
	store, done := exampleStore()
	defer done()

	results, _ := store.Batch(context.Background(), api.Mark{Key: "event-1"}, api.Mark{Key: "event-2"}, api.Mark{Key: "event-1"})
	for _, result := range results {
		fmt.Println(result.Record.Key, result.Outcome)
	}
	// Output:
	// event-1 claimed
	// event-2 claimed
	// event-1 replay
}
