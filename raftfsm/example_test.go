package raftfsm_test

import (
	"context"
	"log"
	"os"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/raftfsm"
)

// Each of three copies of a service runs this, under its own name.
func ExampleOpen() {
	store, err := raftfsm.Open("/var/lib/payments/onceward", raftfsm.Options{
		Name:  os.Getenv("NODE_NAME"),
		Peers: map[string]string{"n1": "10.0.0.1:7401", "n2": "10.0.0.2:7401", "n3": "10.0.0.3:7401"},
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()

	// Any copy takes any call.
	answer, err := store.Claim(context.Background(), api.Claim{Key: "pay-7"})
	log.Print(answer.Outcome, err)
}
