package oncetest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine/oncetest"
)

func Example() {
	store := oncetest.Open(new(testing.T)) // A test passes its own t, which also closes the store.
	defer store.Close()

	send := func(key string) {
		sent, err := once.Do(context.Background(), store.Store, once.Op{Key: key}, func(context.Context) (bool, error) { return true, nil })
		fmt.Printf("%s: ran: %t, code: %q\n", key, sent.Value && !sent.Replayed, once.CodeOf(err))
	}
	store.LoseNextReply(api.Claim{})
	send("welcome")
	send("welcome")
	send("welcome")

	store.PutInDoubt(once.Op{Key: "invoice"})
	store.Advance(api.DefaultTTL) // A result expires, but doubt never does.
	send("welcome")
	send("invoice")
	// Output:
	// welcome: ran: false, code: "unavailable"
	// welcome: ran: true, code: ""
	// welcome: ran: false, code: ""
	// welcome: ran: true, code: ""
	// invoice: ran: false, code: "in_doubt"
}

func ExampleWithGrant() {
	ctx := oncetest.WithGrant(context.Background(), once.Grant{Key: "pay-7", Token: 1})
	grant, ok := once.GrantFrom(ctx)
	fmt.Println(grant.Namespace, grant.Key, grant.Token, ok)
	// Output: default pay-7 1 true
}
