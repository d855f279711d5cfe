package engine_test

import (
	"context"
	"fmt"
	"os"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
)

// A charge is asked for twice, and made once.
func ExampleOpen() {
	dir, _ := os.MkdirTemp("", "onceward")
	defer os.RemoveAll(dir)
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()

	ctx := context.Background()
	for range 2 {
		answer, err := store.Claim(ctx, api.Claim{Key: "pay-7", Fingerprint: "42.00 EUR"})
		switch {
		case err != nil:
			panic(err)
		case answer.Outcome == api.Claimed:
			fmt.Println("charging")
			commit := api.Commit{Key: "pay-7", Token: answer.Record.Token, Result: []byte("ch_1")}
			if answer, err = store.Commit(ctx, commit); err != nil || answer.Outcome != api.OK {
				panic(fmt.Sprint("charged, but not recorded: ", answer.Outcome, err))
			}
		case answer.Outcome == api.Replay:
			fmt.Printf("already charged: %s\n", answer.Record.Result)
		default:
			fmt.Println("refused:", answer.Outcome)
		}
	}
	// Output:
	// charging
	// already charged: ch_1
}
