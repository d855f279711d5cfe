package system

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/sim"
)

// delayed returns the addresses at which the nodes that listen on addrs are to call each other. If
// there is to be a delay between nodes, those are relays in this process.
func (in *Instance) delayed(addrs []string) (relayed []string, _ error) {
	if in.roundTrip == 0 {
		return addrs, nil
	}
	network := sim.NewNetwork(0)
	network.Harm(sim.Harm{Links: []sim.Link{{}}, Delay: in.roundTrip / 2})
	relays := sim.NewRelays(network)
	in.onClose(func() error { relays.Close(); return nil })
	for i, addr := range addrs {
		relay, err := relays.Open("peers", launch.NodeName(i), addr)
		if err != nil {
			return nil, err
		}
		relayed = append(relayed, relay)
	}
	return relayed, nil
}

// verifyDelay fails if a write is so quick that the nodes must have found a way round the relays.
func (in *Instance) verifyDelay(ctx context.Context) error {
	began := time.Now()
	_, err := in.Claim(ctx, "delayed")
	if took := time.Since(began); err == nil && took < in.roundTrip {
		return fmt.Errorf("a claim took %s, which is less than the round trip between nodes", took)
	}
	return err
}
