// Command simulator performs and judges one simulated run. jepsen-lite builds it, and passes it a
// [trial.Order] as JSON.
//
// It is a program of its own for three reasons. A planted bug has to be compiled into it. A node
// whose disk has failed leaves goroutines that never end. And a node that panics takes the whole
// process with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/jepsen-lite/internal/history"
	"github.com/onceward/onceward/jepsen-lite/internal/trial"
)

// The simulation is stuck if pulse of its own time does not pass within stuckAfter of real time.
// See [sim.DiskFault] for how that can happen.
const pulse, stuckAfter = 10 * time.Second, 5 * time.Minute

func main() {
	var order trial.Order
	err := errors.New("only `jepsen-lite sim` should run this")
	if len(os.Args) == 2 {
		err = json.Unmarshal([]byte(os.Args[1]), &order, history.JSONOptions)
	}
	exitOn(err)

	// synctest needs a testing.T, and testing.Main is the one way to get that outside `go test`.
	ended := make(chan *history.History)
	os.Args = os.Args[:1]
	go testing.Main(nil, []testing.InternalTest{{Name: "simulation", F: func(t *testing.T) { simulate(t, order, ended) }}}, nil, nil)

	_, err = order.Judge(context.Background(), <-ended)
	exitOn(err)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// simulate sends the run's history to ended, and never returns.
func simulate(t *testing.T, order trial.Order, ended chan<- *history.History) {
	watchdog := time.AfterFunc(stuckAfter, func() {
		debug.SetTraceback("all")
		panic("simulated time has stopped")
	})
	// Timers and channels that are made inside the bubble belong to it, so these are made here.
	pulses := make(chan struct{}, 1)
	go func() {
		for range pulses {
			watchdog.Reset(stuckAfter)
		}
		watchdog.Stop()
	}()
	never := make(chan struct{})

	synctest.Test(t, func(*testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			defer close(pulses)
			for backoff.Sleep(ctx, pulse) {
				pulses <- struct{}{}
			}
		}()
		h, err := order.Run(ctx, os.Stdout, newCluster)
		cancel()
		exitOn(err)
		ended <- h
		<-never // A wait on a channel from outside stops the bubble's time.
	})
}
