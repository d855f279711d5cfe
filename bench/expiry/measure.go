package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/bench/internal/checked"
	"github.com/onceward/onceward/bench/internal/load"
)

const (
	turn      = time.Second
	aftermath = 6 * time.Second // how long to go on once the last key is swept
)

func measure(ctx context.Context, store *api.Store) error {
	began := time.Now()
	if err := checked.New(store, "expiry", *ttl).Fill(ctx, 0, *keys, func(uint64) {}); err != nil {
		return err
	}
	filled, round := time.Since(began), time.Duration(len(*callers))*turn
	if filled+2*round > *ttl {
		return fmt.Errorf("the fill took %s, which leaves no time before the expiry; raise --ttl", filled)
	}
	fmt.Printf("filled in %.1f s\n%-7s %8s %8s %9s %8s %8s %8s\n", filled.Seconds(), "", "seconds", "callers", "writes/s", "p50 ms", "p99 ms", "max ms")

	err := phase(ctx, store, "before", func(time.Duration) (bool, error) { return time.Since(began)+round > *ttl, nil })
	if err != nil {
		return err
	}
	err = phase(ctx, store, "during", func(lasted time.Duration) (bool, error) {
		status, err := store.Admin().Status(ctx)
		swept := time.Since(began) > filled+*ttl && status.OldestExpired.IsZero()
		if !swept && lasted > *limit {
			fmt.Println("the sweep has not finished")
		}
		return swept || lasted > *limit, err
	})
	if err != nil {
		return err
	}
	return phase(ctx, store, "after", func(lasted time.Duration) (bool, error) { return lasted > aftermath, nil })
}

// phase gives each number of callers a turn, in rounds until it is over, and prints a line for each.
func phase(ctx context.Context, store *api.Store, name string, over func(lasted time.Duration) (bool, error)) (err error) {
	began, rounds, each := time.Now(), 0, make([]writes, len(*callers))
	for done := false; !done; rounds++ {
		for i, count := range *callers {
			if err := each[i].run(ctx, store, count); err != nil {
				return err
			}
		}
		if done, err = over(time.Since(began)); err != nil {
			return err
		}
	}
	for i, count := range *callers {
		micros := each[i].micros
		millis := func(percentile float64) float64 { return float64(micros.ValueAtPercentile(percentile)) / 1000 }
		fmt.Printf("%-7s %8.0f %8d %9d %8.2f %8.2f %8.0f\n", name, time.Since(began).Seconds(), count,
			micros.TotalCount()/int64(rounds), millis(50), millis(99), millis(100))
	}
	return nil
}

// writes gathers the latency of each write over several turns.
type writes struct {
	mu     sync.Mutex
	micros *hdrhistogram.Histogram
}

func (w *writes) run(ctx context.Context, store *api.Store, callers int) error {
	if w.micros == nil {
		w.micros = hdrhistogram.New(1, time.Hour.Microseconds(), 3)
	}
	records := checked.New(store, "expiry", 24*time.Hour)
	_, err := load.Run(ctx, load.Config{Callers: callers, Rate: *rate, Duration: turn}, func(ctx context.Context, n uint64) error {
		if *marks {
			defer w.record(time.Now())
			return records.Mark(ctx, n)
		}
		began := time.Now()
		grant, err := records.Claim(ctx, n)
		if err != nil {
			return err
		}
		w.record(began)
		defer w.record(time.Now())
		return records.Commit(ctx, grant)
	})
	return err
}

func (w *writes) record(began time.Time) {
	took := time.Since(began)
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.micros.RecordValue(took.Microseconds()) // cannot fail, since no call lasts an hour
}
