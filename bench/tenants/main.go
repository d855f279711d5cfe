// Command tenants measures what a flood in one namespace costs another, and what it costs to keep
// every event:
//
//	go run ./bench/tenants [--embedded]
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
	"github.com/onceward/onceward/bench/internal/load"
	"github.com/onceward/onceward/bench/internal/scratch"
)

var (
	rounds   = pflag.Int("rounds", 5, "measure each case this many times, in turn, and print the median")
	duration = pflag.Duration("duration", 2*time.Second, "measure each case for this long in a round")
	cases    = pflag.StringSlice("cases", []string{"none", "cycles", "batches", "large", "history"}, "the floods, and history")
	limited  = pflag.Bool("limited", false, "hold the flood to 100 new records a second, and 4 MiB")
	apart    = pflag.Bool("apart", false, "send the flood to a second store, so that only the machine is shared")
	floodAt  = pflag.StringSlice("flood-at", nil, "be the flood's process, for the nodes at these `ADDRESSES`")
)

const warmup = 300 * time.Millisecond

func main() {
	scratch.Main(func(ctx context.Context) error {
		if *floodAt != nil {
			store, err := scratch.Dial(*floodAt)
			if err != nil {
				return err
			}
			return errors.Join(flood(ctx, store, (*cases)[0]), store.Close())
		}
		figures := map[string][]float64{}
		for range *rounds {
			for _, name := range *cases {
				err := scratch.Use(ctx, func(store *api.Store, addrs []string) error {
					add := func(figure string, value float64) { figures[figure] = append(figures[figure], value) }
					if name == "history" {
						return measureHistory(ctx, store, add)
					}
					measure := func(flooded *api.Store, addrs []string) error {
						return measureFlood(ctx, store, flooded, addrs, name, add)
					}
					if *apart {
						return scratch.Use(ctx, measure)
					}
					return measure(store, addrs)
				})
				if err != nil {
					return err
				}
			}
		}
		for _, figure := range slices.Sorted(maps.Keys(figures)) {
			values := slices.Sorted(slices.Values(figures[figure]))
			fmt.Printf("%-40s %10.2f  (%.2f to %.2f)\n", figure, values[len(values)/2], values[0], values[len(values)-1])
		}
		return nil
	})
}

// measureHistory lets the modes take turns on one store, in an order that favours neither.
func measureHistory(ctx context.Context, store *api.Store, add func(string, float64)) error {
	for _, mode := range []api.HistoryMode{api.HistoryExceptions, api.HistoryAll, api.HistoryAll, api.HistoryExceptions} {
		if _, err := store.Admin().SetPolicy(ctx, api.SetPolicy{Namespace: "history", History: mode}); err != nil {
			return err
		}
		m, err := load.Run(ctx, load.Config{Callers: 256, Warmup: warmup, Duration: *duration}, checked.New(store, "history", time.Hour).Cycle)
		if err != nil {
			return err
		}
		add(fmt.Sprintf("history %s: cycles/s", mode), m.PerSecond)
	}
	return nil
}

// measureFlood times one tenant's claims, from when each is due. It fails if any is refused.
func measureFlood(ctx context.Context, store, flooded *api.Store, addrs []string, name string, add func(string, float64)) error {
	if err := errors.Join(store.Admin().Ready(ctx), flooded.Admin().Ready(ctx)); err != nil {
		return err
	}
	if *limited {
		if _, err := flooded.Admin().SetPolicy(ctx, api.SetPolicy{Namespace: "flood", Rate: new(int64(100)), MaxBytes: new(int64(4 << 20))}); err != nil {
			return err
		}
	}
	flooding, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		if addrs == nil {
			ended <- flood(flooding, flooded, name)
			return
		}
		child := exec.CommandContext(flooding, os.Args[0], "--cases", name, "--flood-at", strings.Join(addrs, ","))
		child.Stderr = os.Stderr
		ended <- child.Run()
	}()
	victim := checked.New(store, "victim", time.Hour)
	m, err := load.Run(ctx, load.Config{Callers: 64, Rate: 200, Warmup: warmup, Duration: *duration}, func(ctx context.Context, n uint64) error {
		_, err := victim.Claim(ctx, n)
		return err
	})
	if len(ended) > 0 {
		err = fmt.Errorf("the flood ended early: %w", <-ended)
	} else {
		stop()
		<-ended
	}
	stop()
	if err != nil {
		return err
	}
	held, err := flooded.Namespaces(ctx, api.Namespaces{Namespace: "flood"})
	if err == nil {
		add("flood of "+name+": victim's p50, ms", m.P50.Seconds()*1000)
		add("flood of "+name+": victim's p99, ms", m.P99.Seconds()*1000)
		add("flood of "+name+": its own records/s", float64(held.Namespaces[0].Records)/(warmup+*duration).Seconds())
	}
	return err
}

// flood writes as fast as it can, until ctx ends. It does not back off when it is refused.
func flood(ctx context.Context, store *api.Store, name string) error {
	records, config := checked.New(store, "flood", time.Hour), load.Config{Callers: 16, Duration: load.MaxDuration}
	var task load.Task
	switch name {
	case "none":
		<-ctx.Done()
		return nil
	case "cycles":
		config.Callers, task = 256, records.Cycle
	case "batches":
		task = func(ctx context.Context, n uint64) error {
			return records.MarkBatch(ctx, n*api.MaxBatchOps, (n+1)*api.MaxBatchOps)
		}
	case "large":
		result := make([]byte, api.MaxResultBytes)
		_, _ = rand.NewChaCha8([32]byte{}).Read(result) // It never fails.
		task = func(ctx context.Context, n uint64) error {
			_, err := store.Mark(ctx, api.Mark{Namespace: "flood", Key: fmt.Sprint(n), Result: result})
			return err
		}
	case "json":
		config.Callers = 256
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: config.Callers}}
		task = func(ctx context.Context, n uint64) error { return markInJSON(ctx, client, n) }
	default:
		return fmt.Errorf("--cases: %q is not one", name)
	}
	_, err := load.Run(ctx, config, func(ctx context.Context, n uint64) error {
		err := task(ctx, n)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.OverLimit {
			return nil
		}
		return err
	})
	return err
}

// markInJSON calls the nodes in turn, as a program with no client library would.
func markInJSON(ctx context.Context, client *http.Client, n uint64) error {
	if len(*floodAt) == 0 {
		return errors.New("--cases: an embedded store takes no calls in JSON")
	}
	url, body := "http://"+(*floodAt)[n%uint64(len(*floodAt))]+"/v1/mark", fmt.Sprintf(`{"namespace":"flood","key":"%d"}`, n)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return errors.Join(err, reply.Body.Close())
}
