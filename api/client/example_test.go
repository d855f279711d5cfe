package client_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/engine"
)

func ExampleDial() {
	// This stands in for `onceward serve`.
	dir, _ := os.MkdirTemp("", "onceward")
	defer os.RemoveAll(dir)
	embedded, _ := engine.Open(dir, engine.Options{})
	defer embedded.Close()
	node := httptest.NewServer(server.New(embedded, server.Options{}))
	defer node.Close()

	store, err := client.Dial([]string{node.URL}, client.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	for range 2 {
		answer, err := store.Mark(context.Background(), api.Mark{Key: "event-1041"})
		fmt.Println(answer.Outcome, err)
	}
	// Output:
	// claimed <nil>
	// replay <nil>
}
