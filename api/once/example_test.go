package once_test

import (
	"context"
	"fmt"
	"os"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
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

func ExampleDo() {
	store, done := exampleStore()
	defer done()
	ctx := context.Background()

	charge := func(context.Context) (string, error) {
		fmt.Println("charging")
		return "ch_1", nil
	}
	for _, cents := range []int{4200, 4200, 9900} {
		paid, err := once.Do(ctx, store, once.Op{Key: "pay-7", Input: cents}, charge)
		fmt.Printf("%q, replayed: %t, code: %q\n", paid.Value, paid.Replayed, once.CodeOf(err))
	}
	// Output:
	// charging
	// "ch_1", replayed: false, code: ""
	// "ch_1", replayed: true, code: ""
	// "", replayed: false, code: "mismatch"
}
